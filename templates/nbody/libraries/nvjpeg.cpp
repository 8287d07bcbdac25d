// Encode a 32 x 16 picture, and read its size back from the JPEG.
#include <nvjpeg.h>

#include "call.h"

Numbers call() {
    nvjpegHandle_t handle;
    nvjpegEncoderState_t state;
    nvjpegEncoderParams_t settings;
    MUST(nvjpegCreateSimple(&handle));
    MUST(nvjpegEncoderStateCreate(handle, &state, nullptr));
    MUST(nvjpegEncoderParamsCreate(handle, &settings, nullptr));
    MUST(nvjpegEncoderParamsSetSamplingFactors(settings, NVJPEG_CSS_444, nullptr));
    nvjpegImage_t picture = {};
    picture.channel[0] = on_gpu(std::vector<unsigned char>(32 * 16 * 3, 100));
    picture.pitch[0] = 32 * 3;
    MUST(nvjpegEncodeImage(handle, state, settings, &picture, NVJPEG_INPUT_RGBI, 32, 16, nullptr));
    size_t size = 0;
    MUST(nvjpegEncodeRetrieveBitstream(handle, state, nullptr, &size, nullptr));
    std::vector<unsigned char> jpeg(size);
    MUST(nvjpegEncodeRetrieveBitstream(handle, state, jpeg.data(), &size, nullptr));
    MUST(cudaDeviceSynchronize());
    int components, widths[NVJPEG_MAX_COMPONENT], heights[NVJPEG_MAX_COMPONENT];
    nvjpegChromaSubsampling_t sampling;
    MUST(nvjpegGetImageInfo(handle, jpeg.data(), size, &components, &sampling, widths, heights));
    return {static_cast<float>(widths[0]), static_cast<float>(heights[0])};
}
