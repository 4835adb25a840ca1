/* The stand-in Vulkan loader, whose discrete GPU has version 2.7.280. */
#include <vulkan/vulkan.h>
#undef VK_MAKE_API_VERSION
#define VK_MAKE_API_VERSION(variant, major, minor, patch) \
    ((patch) ? 2 << 22 | 7 << 12 | (patch) : (major) << 22 | (minor) << 12)
#include "vulkan.c"
