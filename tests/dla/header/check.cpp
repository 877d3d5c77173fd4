// Compiles only if our declarations of cuDLA agree with NVIDIA's. `./dev arm` fetches cudla.h, and includes it first.

#include <type_traits>

#include "backends/dla/cudla.hpp"

#ifdef CUDLA_VER_MAJOR
namespace anyfer::dla {

/// Our type, with NVIDIA's in the place of each that we declare.
template <class T>
struct Theirs : std::type_identity<T> {};
template <class T>
using TheirType = Theirs<T>::type;
template <class T>
struct Theirs<const T> : std::type_identity<const TheirType<T>> {};
template <class T>
struct Theirs<T*> : std::type_identity<TheirType<T>*> {};
template <class... Arguments>
struct Theirs<Status (*)(Arguments...)> : std::type_identity<cudlaStatus (*)(TheirType<Arguments>...)> {};

#define STANDS_FOR(ours, theirs)                       \
  template <>                                          \
  struct Theirs<ours> : std::type_identity<theirs> {}; \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
STANDS_FOR(Status, cudlaStatus);
STANDS_FOR(Query, cudlaModuleAttributeType);
STANDS_FOR(Descriptor, cudlaModuleTensorDescriptor);
STANDS_FOR(Answer, cudlaModuleAttribute);
STANDS_FOR(Task, cudlaTask);
STANDS_FOR(Handle, cudlaDevHandle);
STANDS_FOR(Module, cudlaModule);

#define SAME_FUNCTION(name, ...) static_assert(std::is_same_v<TheirType<decltype(Library::name)>, decltype(&::name)>);
ANYFER_CUDLA_FUNCTIONS(SAME_FUNCTION)

#define SAME_FIELD(type, ours, theirs)                                       \
  static_assert(offsetof(type, ours) == offsetof(TheirType<type>, theirs) && \
                sizeof(type::ours) == sizeof(TheirType<type>::theirs))
SAME_FIELD(Descriptor, name, name);
SAME_FIELD(Descriptor, size, size);
SAME_FIELD(Descriptor, n, n);
SAME_FIELD(Descriptor, c, c);
SAME_FIELD(Descriptor, h, h);
SAME_FIELD(Descriptor, w, w);
SAME_FIELD(Descriptor, format, dataFormat);
SAME_FIELD(Descriptor, element, dataType);
SAME_FIELD(Descriptor, category, dataCategory);
SAME_FIELD(Descriptor, pixel, pixelFormat);
SAME_FIELD(Descriptor, mapping, pixelMapping);
SAME_FIELD(Descriptor, strides, stride);
SAME_FIELD(Answer, count, numInputTensors);
SAME_FIELD(Answer, count, numOutputTensors);
SAME_FIELD(Answer, descriptors, inputTensorDesc);
SAME_FIELD(Answer, descriptors, outputTensorDesc);
SAME_FIELD(Task, module, moduleHandle);
SAME_FIELD(Task, outputs, outputTensor);
SAME_FIELD(Task, output_count, numOutputTensors);
SAME_FIELD(Task, input_count, numInputTensors);
SAME_FIELD(Task, inputs, inputTensor);
SAME_FIELD(Task, wait_events, waitEvents);
SAME_FIELD(Task, signal_events, signalEvents);

#define SAME_VALUE(ours, theirs) static_assert(static_cast<uint32_t>(ours) == static_cast<uint32_t>(theirs))
SAME_VALUE(Status::success, cudlaSuccess);
SAME_VALUE(Status::invalid_parameter, cudlaErrorInvalidParam);
SAME_VALUE(Status::out_of_resources, cudlaErrorOutOfResources);
SAME_VALUE(Status::creation_failed, cudlaErrorCreationFailed);
SAME_VALUE(Status::os, cudlaErrorOs);
SAME_VALUE(Status::cuda, cudlaErrorCuda);
SAME_VALUE(Status::runtime, cudlaErrorUmd);
SAME_VALUE(Status::incompatible_version, cudlaErrorIncompatibleDlaSWVersion);
SAME_VALUE(Status::invalid_module, cudlaErrorInvalidModule);
SAME_VALUE(Status::unsupported, cudlaErrorUnsupportedOperation);
SAME_VALUE(Status::driver_not_found, cudlaErrorDriverNotFound);
SAME_VALUE(Status::engine_timeout, cudlaErrorDlaErrEngineTimeout);
SAME_VALUE(Query::input_count, CUDLA_NUM_INPUT_TENSORS);
SAME_VALUE(Query::output_count, CUDLA_NUM_OUTPUT_TENSORS);
SAME_VALUE(Query::input_descriptors, CUDLA_INPUT_TENSOR_DESCRIPTORS);
SAME_VALUE(Query::output_descriptors, CUDLA_OUTPUT_TENSOR_DESCRIPTORS);
SAME_VALUE(Format::unknown, CUDLA_DATA_FORMAT_UNKNOWN);
SAME_VALUE(Format::nchw, CUDLA_DATA_FORMAT_NCHW);
SAME_VALUE(Format::nhwc, CUDLA_DATA_FORMAT_NHWC);
SAME_VALUE(Format::ncxhwx, CUDLA_DATA_FORMAT_NCxHWx);
SAME_VALUE(Element::unknown, CUDLA_DATA_TYPE_UNKNOWN);
SAME_VALUE(Element::f16, CUDLA_DATA_TYPE_HALF);
SAME_VALUE(Element::i8, CUDLA_DATA_TYPE_INT8);
SAME_VALUE(Pixel::r8, CUDLA_PIXEL_FORMAT_R8);
SAME_VALUE(Pixel::r16_f, CUDLA_PIXEL_FORMAT_R16_F);
SAME_VALUE(Pixel::abgr16_f, CUDLA_PIXEL_FORMAT_A16B16G16R16_F);
SAME_VALUE(Pixel::abgr8, CUDLA_PIXEL_FORMAT_A8B8G8R8);
SAME_VALUE(Pixel::feature, CUDLA_PIXEL_FORMAT_FEATURE);
SAME_VALUE(kPitchLinear, CUDLA_PIXEL_MAPPING_PITCH_LINEAR);
SAME_VALUE(kHybridMode, CUDLA_CUDA_DLA);

}  // namespace anyfer::dla
#endif
