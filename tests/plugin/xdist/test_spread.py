"""--hw-spread: each worker's first GPU, and what an index means there."""

import pytest
from amd import MI210, MI300X, RADEON, RYZEN
from drivers import H100, T4, gpu
from worker_notes import LOGGING, notes

L4 = gpu("8.9", "NVIDIA L4")


def spread_masks(project, variable, *args, **env):
    project.write("conftest.py", f"import os\nMASK = os.environ.get({variable!r})")
    project.suite(f"""{LOGGING}
    from conftest import MASK

    def test_x(hardware):
        note(mask=MASK, archs=[d.arch for kind in ("cuda", "rocm") for d in hardware.devices(kind)])
    """)
    assert project.run("--hw-spread", "--dist=each", *args, **env).code == 0
    return [(n["mask"], *n["archs"]) for n in sorted(notes(project), key=lambda n: n["worker"])]


@pytest.mark.parametrize(
    ("mask", "first", "second"),
    [("2,3", "2,3", "3,2"), ("GPU-a2, 3,9,0", "GPU-a2,3", "3,GPU-a2")],
)
def test_spread_stays_inside_the_callers_mask(project, mask, first, second):
    project.cuda(T4, T4, T4, H100)
    one, other = (first, "sm_75", "sm_90"), (second, "sm_90", "sm_75")
    masks = spread_masks(project, "CUDA_VISIBLE_DEVICES", "-n3", CUDA_VISIBLE_DEVICES=mask)
    assert masks == [one, other, one]


def test_spread_in_workers_with_their_own_environment(project):
    project.cuda(T4, T4, H100)
    masks = spread_masks(
        project, "CUDA_VISIBLE_DEVICES", "--tx=2*popen//env:CUDA_VISIBLE_DEVICES=1,2"
    )
    assert masks == [("1,2", "sm_75", "sm_90"), ("2,1", "sm_90", "sm_75")]


@pytest.mark.parametrize(
    ("variable", "env", "expected"),
    [("HIP", {}, ["0,1", "1,0"]), ("ROCR", {"ROCR_VISIBLE_DEVICES": "0,1"}, ["0,1", "1,0"])],
)
def test_spread_on_rocm(project, variable, env, expected):
    project.rocm(90010, 90402)
    masks = spread_masks(project, f"{variable}_VISIBLE_DEVICES", "-n2", **env)
    assert masks == [(expected[0], "gfx90a", "gfx942"), (expected[1], "gfx942", "gfx90a")]


def test_restarted_worker_keeps_its_list(project):
    project.cuda(T4, H100)
    project.suite(f"""{LOGGING}
    @pytest.mark.requires_cuda(">=9")
    @pytest.mark.parametrize("n", range(3))
    def test_x(n):
        note(mask=os.environ["CUDA_VISIBLE_DEVICES"])
        if n == 0: os._exit(1)
    """)
    project.run("-n2", "--hw-spread")
    assert [(n["worker"], n["mask"]) for n in notes(project)] == [
        *(("gw1", "1,0"), ("gw2", "1,0"), ("gw2", "1,0"))
    ]


def test_indexed_case_is_the_same_card_on_every_worker(project):
    project.cuda(T4, H100, T4)
    project.suite("""
        @pytest.mark.parametrize_targets("cuda", each_device=True)
        def test_each(target, request):
            assert target.identity[:2] == "a" + request.node.name[-2]

        def test_listed(target):
            assert target.arch == "sm_90" and hw.enabled_targets() == [target]
    """)
    args = ["-n3", "--dist=each", "--hw-spread"]
    assert "9 passed" in project.run(*args, "-k", "test_each").text
    assert "6 passed" in project.run(*args, "--hw-targets=cuda:1").text


@pytest.mark.parametrize("workers", ["-n3", "--tx=3*popen//env:OWN=1"])
def test_index_is_the_same_card_in_every_function(project, workers):
    project.cuda(T4, H100, L4)
    project.suite("""
        def test_x(session_target):
            card = hw.Target.from_device("cuda:1")
            assert (card.arch, card) == ("sm_90", session_target)
            assert hw.device_enabled("cuda:1") and not hw.device_enabled("cuda:0")
            assert hw.Target.from_device(card.to_config()) == card and hw.device_enabled(card)

        @pytest.mark.parametrize("target", ["cuda:2"], indirect=True)
        def test_own_parameter(target, hardware):
            assert target.arch == hardware.devices("cuda")[target.index].arch == "sm_89"
    """)
    assert (
        "6 passed" in project.run(workers, "--dist=each", "--hw-spread", "--hw-targets=cuda:1").text
    )


def test_index_in_a_pytorch_string_is_judged_as_pytorch_will_read_it(project):
    project.cuda(T4, H100)
    project.write("torch/__init__.py", "")
    project.write("torch/version.py", "__version__ = '2.9.0+cu128'\ncuda = '12.8'\nhip = None")
    project.suite("""
        @pytest.mark.requires_cuda(">=9")
        @pytest.mark.parametrize("device", hw.torch_devices("cuda:0", "cuda:1"))
        def test_x(device, hardware):
            assert hardware.devices("cuda")[int(device[-1])].arch == "sm_90"
    """)
    assert "2 passed in" in project.run("-n2", "--hw-spread").text


FACTS = """
    import os

    @hw.fact
    def has_patch(): return False

    @hw.fact
    def first_is_hopper():  # As torch.cuda.get_device_capability() would say.
        return os.environ["CUDA_VISIBLE_DEVICES"][0] == "1"

    pytestmark = pytest.mark.parametrize("n", range(10))

    @pytest.mark.requires_hw(hw.cuda(">=9.0") | hw.cuda("==8.9") & has_patch)
    def test_either(n): pass

    @pytest.mark.requires_hw(first_is_hopper)
    def test_fact(n): pass

    @pytest.mark.requires_hw(~first_is_hopper)
    def test_opposite(n): pass
"""
OWN_CARD = """
    import os
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ["0,1", "1,0"][int(worker[2:])]
"""


@pytest.mark.parametrize(
    ("args", "conftest", "mask"),
    [
        (["-n2", "--hw-spread"], "", None),
        (["-d", "--tx=2*popen//env:OWN=1", "--hw-spread"], "", None),
        (["-n2"], OWN_CARD, None),
        (["-n2"], OWN_CARD, "0,1"),  # The first worker cannot tell that the other differs.
    ],
    ids=["local", "remote", "conftest", "conftest-changes-one"],
)
def test_facts_are_routed_where_first_gpus_differ(project, args, conftest, mask):
    project.cuda(L4, H100)
    project.write("conftest.py", conftest)
    project.suite(FACTS)
    assert (
        "30 passed in" in project.run(*args, **{"CUDA_VISIBLE_DEVICES": mask} if mask else {}).text
    )


def test_facts_wait_for_their_tests_where_the_gpus_are_alike(project):
    project.cuda(H100 * 2)
    project.suite("""
        @hw.fact
        def costly():
            open("asked", "w").close()

        @pytest.mark.skip
        @pytest.mark.requires_hw(hw.cuda & costly)
        def test_x(): pass
    """)
    assert "1 skipped" in project.run("-n2", "--hw-spread").text
    assert not (project.path / "asked").exists()


@pytest.mark.parametrize("file", ["conftest.py", "test_sets_it.py"])
def test_code_that_undoes_the_spread_is_refused(project, file):
    project.cuda(H100 * 4)
    project.write(file, "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '2,3'")
    project.suite("def test_ungated(): pass")
    project.run("-n2", "--hw-spread").refused("changed CUDA_VISIBLE_DEVICES", "setdefault")


def test_conftest_may_give_the_default_list(project):
    project.cuda(H100 * 4)
    project.write("conftest.py", "import os\nos.environ.setdefault('CUDA_VISIBLE_DEVICES', '2,3')")
    project.suite(f"""{LOGGING}
    def test_x(): note(mask=os.environ["CUDA_VISIBLE_DEVICES"])
    """)
    assert project.run("-n2", "--hw-spread", "--dist=each").code == 0
    assert sorted(note["mask"] for note in notes(project)) == ["2,3", "3,2"]


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"])
def test_masks_that_were_set_alike_stay_alike(project, vendor, variable):
    project.rocm(90010, 90402) if vendor == "amd" else project.cuda(T4, H100)
    alike = {"HIP_VISIBLE_DEVICES": "0,1", "CUDA_VISIBLE_DEVICES": "0,1"}
    assert [seen[0] for seen in spread_masks(project, variable, "-n2", **alike)] == ["0,1", "1,0"]


@pytest.mark.parametrize(
    ("gpus", "masks"),
    [
        ([RADEON, RYZEN], ["0,1", "0,1", "0,1"]),
        ([RYZEN, RADEON], ["1,0", "1,0", "1,0"]),
        ([RADEON, RYZEN, MI210], ["0,2,1", "2,0,1", "0,2,1"]),
    ],
)
def test_integrated_gpu_comes_last_on_every_worker(project, gpus, masks):
    project.rocm(*gpus)
    expected = [(mask, *(gpus[int(n)].arch for n in mask.split(","))) for mask in masks]
    assert spread_masks(project, "HIP_VISIBLE_DEVICES", "-n3") == expected
    project.suite(f"def test_x(target): assert target.arch == {RYZEN.arch!r}")
    listed = f"--hw-targets=rocm:{gpus.index(RYZEN)}"
    assert "2 passed" in project.run("-n2", "--hw-spread", "--dist=each", listed).text


@pytest.mark.real_software
@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_workers_are_told_what_the_real_hip_gives_them(project, variable):
    project.real_rocm(MI210, RADEON, MI300X)
    project.suite("""
        import json, subprocess, sys

        @pytest.mark.parametrize_targets("rocm:0")
        def test_x(target, hardware):
            detect = [sys.executable, "-m", "pytest_hwgate", "detect", "--json", "--targets=rocm"]
            fresh = json.loads(subprocess.check_output(detect))["runtimes"]["rocm"]["devices"]
            assert [device.to_data() for device in hardware.devices("rocm")] == fresh
            assert fresh[target.index]["arch"] == "gfx942"
    """)
    assert (
        "3 passed" in project.run("-n3", "--hw-spread", "--dist=each", **{variable: "2,0,1"}).text
    )


def test_index_survives_one_mask_inside_another(project):
    project.cuda(T4, T4)
    project.rocm(90010, 90010, 90402)
    project.suite("""
        @pytest.mark.parametrize_targets("rocm:0")
        def test_x(target): assert target.arch == "gfx942"
    """)
    run = project.run("-n2", "--hw-spread", "--dist=each", ROCR_VISIBLE_DEVICES="2,1")
    assert "2 passed" in run.text


def npus(project, spread="", reorders=True):
    """Three cards of a conftest's kind. Some drivers read their mask as a set."""
    project.write(
        "npu.py",
        f"""
        import os

        def find():
            entries = os.environ.get("NPUS", "0,1,2").split(",")
            ordered = entries if {reorders} else sorted(entries)
            return [dict(compute_units=10 + int(n), mask=["NPUS", n]) for n in ordered]
        """,
    )
    project.write(
        "conftest.py",
        f"""
        def from_own_on(masks, turn, taken):
            return dict(NPUS=",".join(entry for _, entry in masks[turn % len(masks):]))

        def own_alone(masks, turn, taken):
            return dict(NPUS=masks[turn % len(masks)][1])

        def pytest_hwgate_register(registry):
            registry.add_kind("npu", "npu.py:find", variables=["NPUS"], {spread})
        """,
    )
    project.suite("""
        @pytest.mark.parametrize_targets("npu", each_device=True)
        def test_each(target, request):
            assert target.compute_units == 10 + int(request.node.name[-2])

        @pytest.mark.parametrize_targets("npu:0", "npu:2")
        def test_named(target, request):
            assert target.compute_units == 10 + int(request.node.name[-2])

        @pytest.mark.requires_npu(count=3)
        def test_all(): pass
    """)


def test_kind_that_hides_cards_has_each_case_routed_to_its_card(project):
    npus(project, "spread=from_own_on")
    assert "6 passed in" in project.run("-n3", "--hw-spread").text


def test_card_that_no_worker_sees_is_skipped_with_the_cause(project):
    npus(project, "spread=own_alone")
    run = project.run("-n2", "--hw-spread")
    assert sorted(run.named("skipped")) == ["test_all", "test_named[npu:2]"]
    assert (run.code, len(run.named("passed"))) == (0, 3)
    for need in ("npu:2", "3 npu devices"):
        assert f"needs {need}; npu has 1 device (--hw-spread hides 2 others" in run.text


def test_worker_is_never_told_of_an_order_that_its_driver_does_not_follow(project):
    npus(project, reorders=False)
    project.suite(
        """
        import npu

        def test_x(hardware):
            seen = [device.compute_units for device in hardware.devices("npu")]
            assert seen == [device["compute_units"] for device in npu.find()]
    """,
        name="test_order.py",
    )
    assert "21 passed" in project.run("-n3", "--hw-spread", "--dist=each").text


def test_require_in_a_body_does_not_skip_where_another_worker_would_run_it(project):
    project.cuda(H100, T4)
    project.suite("""
        def test_hopper(): hw.require("cuda('>=9')")
        def test_blackwell(): hw.require("cuda('>=10')")
    """)
    run = project.run("-n2", "--dist=each", "--hw-spread")
    assert sorted(run.distributed) == [
        ("gw0", "PASSED", "test_hopper"),
        ("gw0", "SKIPPED", "test_blackwell"),
        ("gw1", "FAILED", "test_hopper"),
        ("gw1", "SKIPPED", "test_blackwell"),
    ]
    assert "make it a marker" in run.text
