// Sends SET_LED of the guide's extension through DevX, and prints each old colour or refusal.
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstdio>
#include <initializer_list>

int main() {
  ibv_device** devices = ibv_get_device_list(nullptr);
  mlx5dv_context_attr wanted = {MLX5DV_CONTEXT_FLAGS_DEVX, 0};
  ibv_context* context =
      devices != nullptr && *devices != nullptr ? mlx5dv_open_device(*devices, &wanted) : nullptr;
  if (context == nullptr) return perror("cannot open a device with DevX"), 1;
  for (const uint32_t led : {1, 1, 7}) {
    uint32_t in[4] = {htobe32(0xb80 << 16), 0, htobe32(led), htobe32(0xff8800)}, out[4] = {};
    mlx5dv_devx_general_cmd(context, in, sizeof(in), out, sizeof(out));
    printf("status %x syndrome %x old colour %x\n", be32toh(out[0]) >> 24, be32toh(out[1]),
           be32toh(out[2]));
  }
  ibv_free_device_list(devices);
  return ibv_close_device(context);
}
