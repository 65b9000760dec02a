// The peers of falx-residents: structures of raw pointers, as CUDA C++ has them.
#include <algorithm>
#include <chrono>
#include <string_view>

#include "common.cuh"

constexpr u32 kBlock = 256;

BOTH u32 mix(u32 x) {
  x = (x + 1) * 0x9E3779B1u;
  x = (x ^ (x >> 15)) * 0x85EBCA6Bu;
  return x ^ (x >> 13);
}

// Prints the median time of `launch`, and the sum of the results that it leaves.
template <class F> void report(const char *name, const Array<u32> &results, F launch) {
  std::vector<double> times;
  for (int run = 0; run < 3 + 21; ++run) {
    const auto start = std::chrono::steady_clock::now();
    launch();
    check(cudaDeviceSynchronize());
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin() + 3, times.end());
  u64 sum = 0;
  for (u32 x : results.host()) sum += x;
  std::printf("%s %.3f ms %llu\n", name, times[3 + 10] * 1e3, (unsigned long long)sum);
}

constexpr u32 kEntries = 1000000, kLookups = 1 << 24;

// Aligned as an allocator would, so that no node straddles a sector.
struct alignas(32) Node {
  u32 key, value;
  const Node *left, *right;
};

__global__ void look_up(const Node *node, u32 *__restrict__ results) {
  const u32 key = mix(mix(u32(global_id())) % (2 * kEntries));
  while (node && node->key != key) node = key < node->key ? node->left : node->right;
  results[global_id()] = node ? node->value : 0;
}

// The nodes lie in one array in the order of their insertion, and hold the device's addresses.
void box_tree() {
  Array<Node> device(kEntries);
  std::vector<Node> nodes(kEntries);
  const Node *root = nullptr;
  for (u32 i = 0; i < kEntries; ++i) {
    nodes[i] = {mix(i), i, nullptr, nullptr};
    const Node **place = &root;
    while (*place) {
      Node &node = nodes[*place - device.data];
      place = nodes[i].key < node.key ? &node.left : &node.right;
    }
    *place = device.data + i;
  }
  check(cudaMemcpy(device.data, nodes.data(), kEntries * sizeof(Node), cudaMemcpyHostToDevice));
  Array<u32> results(kLookups);
  report("box_tree", results, [&] { look_up<<<kLookups / kBlock, kBlock>>>(root, results.data); });
}

constexpr u32 kObjects = 1 << 22;

struct Op {
  __device__ virtual u32 apply(u32 x) const = 0;
};

template <u32 Kind> struct Class : Op {
  u32 a, b;
  __device__ Class(u32 a, u32 b) : a(a), b(b) {}
  __device__ u32 apply(u32 x) const override {
    if (Kind == 0) return x + a + b;
    if (Kind == 1) return x * a + b;
    if (Kind == 2) return (x ^ a) - b;
    return (x << 7 | x >> 25) + (a & b);
  }
};

__global__ void make(Op **objects) {
  const u32 i = global_id(), a = mix(2 * i), b = mix(2 * i + 1);
  switch (mix(i) >> 30) {
  case 0: objects[i] = new Class<0>(a, b); break;
  case 1: objects[i] = new Class<1>(a, b); break;
  case 2: objects[i] = new Class<2>(a, b); break;
  default: objects[i] = new Class<3>(a, b);
  }
}

__global__ void call(const Op *const *__restrict__ objects, u32 *__restrict__ results) {
  results[global_id()] = objects[global_id()]->apply(global_id());
}

void boxed_calls() {
  check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t(2) << 30));
  Array<Op *> objects(kObjects);
  Array<u32> results(kObjects);
  make<<<kObjects / kBlock, kBlock>>>(objects.data);
  report("boxed_calls", results, [&] { call<<<kObjects / kBlock, kBlock>>>(objects.data, results.data); });
}

int main(int argc, char **argv) {
  const std::string_view name = argc == 2 ? argv[1] : "";
  require(name == "box_tree" || name == "boxed_calls", "unknown workload");
  name == "box_tree" ? box_tree() : boxed_calls();
}
