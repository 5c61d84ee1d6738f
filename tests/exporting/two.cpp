// Two models with the same kernels' names, in one C++ program.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <memory>
#include <vector>

#include "Other.h"
#include "net.h"

int main(int, char **argv) {
  std::ifstream file(argv[2], std::ios::binary);
  std::vector<char> contents{std::istreambuf_iterator<char>(file), {}};
  net_model *loaded;
  Other_model *other;
  if (Other_load(argv[1], 2, &other) != OTHER_ERROR_WEIGHTS || *net_last_error()) return 1;
  if (net_load(argv[1], 2, &loaded)) return 2;
  if (Other_load_from_memory(contents.data(), contents.size(), 3, &other)) return 3;
  contents.assign(contents.size(), 0);
  std::unique_ptr<net_model, decltype(&net_free)> net(loaded, net_free);

  const int64_t ids[] = {1, 2, 3, 4, 5, 6};
  const float scale[] = {1, 2};
  const bool keep[] = {true, false, true};
  float y[2][2 * 3 * 37];
  uint16_t top[2 * 37];
  net_dims dims{2, 3};
  net_inputs inputs{ids, scale, keep};
  net_outputs outputs{y[0], top};
  Other_dims other_dims{2, 3};
  Other_inputs other_inputs{ids, scale, keep};
  Other_outputs other_outputs{y[1], top};
  if (net_run(net.get(), &dims, &inputs, &outputs)) return 4;
  if (Other_run(other, &other_dims, &other_inputs, &other_outputs)) return 5;
  Other_free(other);
  std::fwrite(y, sizeof y, 1, stdout);
}
