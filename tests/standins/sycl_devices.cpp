// Prints the name of each device that the real SYCL runtime lists, or why it refuses to.
#include <cstdio>
#include <sycl/device.hpp>
#include <unistd.h>

int main() {
    try {
        for (const sycl::device &device : sycl::device::get_devices())
            std::printf("device: %s\n", device.get_info<sycl::info::device::name>().c_str());
    } catch (const sycl::exception &error) {
        std::printf("refused: %s\n", error.what());
    }
    std::fflush(stdout);
    _exit(0);
}
