#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include <algorithm>
#include <memory>

#include "core/error.hpp"
#include "vision/codecs/codecs.hpp"

namespace anyfer {
namespace {

constexpr float kQuality = 90;

[[noreturn]] void fail_to_decode() { fail("the WebP file is truncated or damaged"); }

std::vector<uint8_t> find_exif(const WebPDemuxer* demuxer) {
  WebPChunkIterator found{};
  if (!WebPDemuxGetChunk(demuxer, "EXIF", 1, &found)) return {};
  std::vector<uint8_t> exif(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace

DecodedImage decode_webp(std::span<const uint8_t> file) {
  int width = 0, height = 0;
  if (!WebPGetInfo(file.data(), file.size(), &width, &height)) fail_to_decode();
  Image image(width, height);

  // To the animation decoder, a still image is a single frame. It gives RGBA.
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                             WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  if (!decoder || !WebPAnimDecoderGetInfo(decoder.get(), &canvas)) fail_to_decode();
  if (canvas.canvas_width != width || canvas.canvas_height != height) fail_to_decode();
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (!WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp)) fail_to_decode();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x, rgba += 4) std::copy_n(rgba, Image::kChannels, image.pixel(x, y));
  }
  return {std::move(image), find_exif(WebPAnimDecoderGetDemuxer(decoder.get()))};
}

std::vector<uint8_t> encode_webp(const Image& image) {
  if (std::max(image.width(), image.height()) > WEBP_MAX_DIMENSION) {
    fail("WebP cannot hold an image with a side of more than {} pixels", WEBP_MAX_DIMENSION);
  }
  uint8_t* data = nullptr;
  const size_t size = WebPEncodeRGB(image.row(0), image.width(), image.height(), image.row_bytes(), kQuality, &data);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(data, WebPFree);
  if (size == 0) fail("cannot encode the WebP image");
  return {data, data + size};
}

}  // namespace anyfer
