/* Finds the objects in an image. */

#include <anyfer/anyfer.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: detect_c MODEL IMAGE [DEVICE]\n", stderr);
    return 2;
  }
  const char* options[] = {"conf=0.5", NULL};
  anyfer_model* model = NULL;
  anyfer_device* device = NULL;
  anyfer_detector* detector = NULL;
  anyfer_detections* found = NULL;

  anyfer_status status = anyfer_model_load(argv[1], &model);
  if (status == ANYFER_OK) status = anyfer_device_open(argc > 3 ? argv[3] : "auto", NULL, &device);
  if (status == ANYFER_OK) status = anyfer_detector_create(model, device, options, &detector);
  if (status == ANYFER_OK) status = anyfer_detector_run_file(detector, argv[2], &found);
  if (status == ANYFER_OK) {
    const anyfer_detection* it = NULL;
    for (size_t i = 0; (it = anyfer_detections_get(found, i)) != NULL; ++i) {
      printf("%.1f %.1f %.1f %.1f: %s %.3f\n", it->x1, it->y1, it->x2, it->y2, it->label, it->score);
    }
    printf("found on %s\n", anyfer_detections_describe(found)->device);
  } else {
    fprintf(stderr, "error: %s\n", anyfer_last_error());
  }

  anyfer_detections_free(found);
  anyfer_detector_free(detector);
  anyfer_device_free(device);
  anyfer_model_free(model);
  return status == ANYFER_OK ? 0 : 1;
}
