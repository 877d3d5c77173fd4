#version 460

#include "common.glsl"
#include "product.glsl"

void main() {
  read(p);
  find_tile();
  store_tile(multiply(first_column));
}
