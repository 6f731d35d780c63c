/* A simulated graphics card: a Vulkan driver that hands all its work to Mesa's lavapipe.
 *
 * lavapipe computes on the CPU, says so, and is therefore passed over by llama.cpp. This driver
 * calls it a discrete Radeon, whose memory is as many bytes as SIZE_FILE says. All processes share
 * that memory: each keeps a sparse file, named after its pid, as long as what it has allocated.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vulkan/vk_icd.h>

#define SIZE_FILE "/etc/simulated-vram-bytes"
#define USAGE_FILES "/dev/shm/simulated-vram."
#define MOST_ALLOCATIONS 4096
/* So that models of real sizes can be placed. lavapipe computes only with far smaller ones. */
#define LARGEST_TENSOR 0xfffffffc

enum { VRAM, RAM }; /* the numbers of both the heaps and the memory types */

/* Each function that is replaced, and lavapipe's own as `real_NAME`. */
#define REPLACED(EACH)                                                                            \
    EACH(GetDeviceProcAddr) EACH(AllocateMemory) EACH(FreeMemory)                                 \
    EACH(GetPhysicalDeviceProperties) EACH(GetPhysicalDeviceProperties2)                          \
    EACH(GetPhysicalDeviceMemoryProperties) EACH(GetPhysicalDeviceMemoryProperties2)              \
    EACH(GetBufferMemoryRequirements)
#define DECLARE(name) static PFN_vk##name real_##name;
REPLACED(DECLARE)

static void *lavapipe;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct { VkDeviceMemory memory; VkDeviceSize bytes; } allocations[MOST_ALLOCATIONS];

static VkDeviceSize total_bytes(void) {
    unsigned long long bytes = 0;
    FILE *file = fopen(SIZE_FILE, "r");
    if (!file || fscanf(file, "%llu", &bytes) != 1) abort();
    fclose(file);
    return bytes;
}

static VkDeviceSize used_bytes(void) {
    VkDeviceSize bytes = 0;
    glob_t found;
    if (glob(USAGE_FILES "*", 0, NULL, &found)) return 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        int is_alive = !kill(atoi(found.gl_pathv[i] + strlen(USAGE_FILES)), 0) || errno != ESRCH;
        if (is_alive && !stat(found.gl_pathv[i], &status)) bytes += status.st_size;
    }
    globfree(&found);
    return bytes;
}

/* Puts an allocation in the place of another. VK_NULL_HANDLE stands for a free place. */
static void account(VkDeviceMemory old, VkDeviceMemory new, VkDeviceSize bytes) {
    static VkDeviceSize own_bytes;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < MOST_ALLOCATIONS; i++) {
        if (allocations[i].memory != old) continue;
        own_bytes += bytes - allocations[i].bytes;
        allocations[i].memory = new;
        allocations[i].bytes = bytes;
        char path[64];
        snprintf(path, sizeof path, USAGE_FILES "%d", getpid());
        int file = open(path, O_WRONLY | O_CREAT, 0644);
        if (ftruncate(file, own_bytes)) abort();
        close(file);
        break;
    }
    pthread_mutex_unlock(&mutex);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *wanted,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    int is_vram = wanted->memoryTypeIndex == VRAM;
    if (is_vram && used_bytes() + wanted->allocationSize > total_bytes())
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkMemoryAllocateInfo plain = *wanted;
    plain.memoryTypeIndex = 0; /* lavapipe has no other */
    VkResult result = real_AllocateMemory(device, &plain, allocator, memory);
    if (is_vram && result == VK_SUCCESS) account(VK_NULL_HANDLE, *memory, wanted->allocationSize);
    return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory,
                       const VkAllocationCallbacks *allocator) {
    account(memory, VK_NULL_HANDLE, 0);
    real_FreeMemory(device, memory, allocator);
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                        VkMemoryRequirements *needs) {
    real_GetBufferMemoryRequirements(device, buffer, needs);
    needs->memoryTypeBits = 1 << VRAM | 1 << RAM;
}

static void *extension(void *head, VkStructureType type) {
    VkBaseOutStructure *link = head;
    while (link && link->sType != type) link = link->pNext;
    return link;
}

static void show_memory(VkPhysicalDeviceMemoryProperties *shown) {
    VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    shown->memoryHeapCount = shown->memoryTypeCount = 2;
    shown->memoryHeaps[RAM] = (VkMemoryHeap){shown->memoryHeaps[0].size, 0};
    shown->memoryHeaps[VRAM] = (VkMemoryHeap){total_bytes(), VK_MEMORY_HEAP_DEVICE_LOCAL_BIT};
    shown->memoryTypes[RAM] = (VkMemoryType){mappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, RAM};
    shown->memoryTypes[VRAM] = (VkMemoryType){mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, VRAM};
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *shown) {
    real_GetPhysicalDeviceMemoryProperties(device, shown);
    show_memory(shown);
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                               VkPhysicalDeviceMemoryProperties2 *shown) {
    real_GetPhysicalDeviceMemoryProperties2(device, shown);
    show_memory(&shown->memoryProperties);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
        extension(shown, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    for (int heap = VRAM; budget && heap <= RAM; heap++) {
        budget->heapBudget[heap] = shown->memoryProperties.memoryHeaps[heap].size;
        budget->heapUsage[heap] = heap == VRAM ? used_bytes() : 0;
    }
}

/* The vendor stays Mesa. For AMD, llama.cpp picks shaders that are too wide for lavapipe. */
static void show_card(VkPhysicalDeviceProperties *shown) {
    shown->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    shown->limits.maxStorageBufferRange = LARGEST_TENSOR;
    strcpy(shown->deviceName, "AMD Radeon RX 7900 XTX (RADV NAVI31)");
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *shown) {
    real_GetPhysicalDeviceProperties(device, shown);
    show_card(shown);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *shown) {
    real_GetPhysicalDeviceProperties2(device, shown);
    show_card(&shown->properties);
    VkPhysicalDeviceMaintenance3Properties *third =
        extension(shown, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
    VkPhysicalDeviceMaintenance4Properties *fourth =
        extension(shown, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
    if (third) third->maxMemoryAllocationSize = LARGEST_TENSOR;
    if (fourth) fourth->maxBufferSize = LARGEST_TENSOR;
}

static PFN_vkVoidFunction replacement(const char *asked, PFN_vkVoidFunction real);

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    return replacement(name, real_GetDeviceProcAddr(device, name));
}

static PFN_vkVoidFunction replacement(const char *asked, PFN_vkVoidFunction real) {
#define REPLACE(name)                                                                             \
    if (real && (!strcmp(asked, "vk" #name) || !strcmp(asked, "vk" #name "KHR"))) {               \
        real_##name = (PFN_vk##name)real;                                                         \
        return (PFN_vkVoidFunction)name;                                                          \
    }
    REPLACED(REPLACE)
    return real;
}

/* The loader calls this first. */
VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    if (!(lavapipe = dlopen("libvulkan_lvp.so", RTLD_NOW))) return VK_ERROR_INCOMPATIBLE_DRIVER;
    if (*version > 5) *version = 5; /* later ones have more entry points */
    return ((PFN_vk_icdNegotiateLoaderICDInterfaceVersion)dlsym(lavapipe, __func__))(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vk_icdGetInstanceProcAddr real = dlsym(lavapipe, __func__);
    return replacement(name, real(instance, name));
}
