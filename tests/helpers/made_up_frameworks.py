"""Frameworks that have files to read, and end the process if they are imported."""

NEVER = "raise SystemExit('imported')"


def made_up_torch(project, cuda=None):
    project.write("torch/__init__.py", NEVER)
    project.write("torch/version.py", f"cuda = {cuda!r}\nhip = None\nxpu = None")
    project.env["HWGATE_FRAMEWORK"] = "torch"


def made_up_jax(project, *plugins):
    for package in ("jax", "jaxlib", *(f"jax_plugins/{name}" for name in plugins)):
        project.write(f"{package}/__init__.py", NEVER)
    project.env["HWGATE_FRAMEWORK"] = "jax"
    project.env.pop("JAX_PLATFORMS", None)
