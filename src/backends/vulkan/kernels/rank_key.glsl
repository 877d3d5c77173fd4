// core/rank_key.hpp: a number that is larger for what ranks first.

uint64_t rank_key(float value, int position) {
  const uint bits = value == 0 ? 0 : floatBitsToUint(value);
  const uint rank = isnan(value) ? ~0u : int(bits) < 0 ? ~bits : bits | 0x80000000u;
  return packUint2x32(uvec2(~position, rank));
}

int position_in_key(uint64_t key) { return ~int(key); }
