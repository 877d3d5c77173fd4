// Finds the objects in an image.

#include <anyfer/anyfer.hpp>
#include <cstdio>

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: detect MODEL IMAGE [DEVICE]");
  const anyfer::Model model(argv[1]);
  const anyfer::Device device(argc > 3 ? argv[3] : "auto");
  const anyfer::Detector detector(model, device, {"conf=0.5"});

  const anyfer::Detections found = detector.detect(argv[2]);
  for (const anyfer::Detection& it : found.objects()) {
    std::printf("%.1f %.1f %.1f %.1f: %s %.3f\n", it.x1, it.y1, it.x2, it.y2, it.label.c_str(), it.score);
  }
  std::printf("found on %s\n", found.device().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
