// Uses the header as an app would. Usage: app_example FOLDER WIDTH HEIGHT rgb|bgr|rgba|bgra < PIXELS
#include <cstdio>
#include <string>

#include "compress_vision.h"

static std::string read_all(FILE* file) {
    std::string bytes;
    for (int byte; (byte = std::fgetc(file)) != EOF;) bytes += char(byte);
    return bytes;
}

int main(int, char** arguments) {
    const std::string folder = arguments[1], order = arguments[4], pixels = read_all(stdin);
    compress_vision::Settings settings;
    if (!settings.parse(read_all(std::fopen((folder + "/model.json").c_str(), "rb")))) {
        std::puts(settings.error.c_str());
        return 1;
    }
    ncnn::Net net;
    net.opt.num_threads = 1;
    if (net.load_param((folder + "/model.ncnn.param").c_str()) || net.load_model((folder + "/model.ncnn.bin").c_str()))
        return 2;
    const int format = order == "rgb"    ? ncnn::Mat::PIXEL_RGB
                       : order == "bgr"  ? ncnn::Mat::PIXEL_BGR
                       : order == "rgba" ? ncnn::Mat::PIXEL_RGBA
                                         : ncnn::Mat::PIXEL_BGRA;
    compress_vision::Placement placement;
    const ncnn::Mat input = compress_vision::prepare(settings, reinterpret_cast<const unsigned char*>(pixels.data()),
                                                     format, std::atoi(arguments[2]), std::atoi(arguments[3]), &placement);
    std::vector<ncnn::Mat> outputs;
    if (!compress_vision::run(net, settings, input, &outputs)) return 3;
    for (const compress_vision::Detection& box : compress_vision::detect(settings, outputs, placement))
        std::printf("%f %f %f %f %f %s\n", box.x1, box.y1, box.x2, box.y2, box.score, settings.classes[box.class_id].c_str());
}
