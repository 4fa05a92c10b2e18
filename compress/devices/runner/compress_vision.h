// Preprocessing, decoding and NMS for a model exported by compress. Needs C++11 and NCNN, and no exceptions.
//
//     compress_vision::Settings settings;
//     if (!settings.parse(text_of_model_json)) fail(settings.error);
//     compress_vision::Placement placement;
//     ncnn::Mat input = compress_vision::prepare(settings, pixels, ncnn::Mat::PIXEL_RGBA, width, height, &placement);
//     std::vector<ncnn::Mat> outputs;
//     if (compress_vision::run(net, settings, input, &outputs))
//         boxes = compress_vision::detect(settings, outputs, placement);  // or classify(outputs)
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "net.h"

namespace compress_vision {

// Just enough JSON for model.json. A missing key or item reads as an empty value.
struct Json {
    double number = 0;
    std::string text, key;
    std::vector<Json> items;

    const Json& at(size_t index) const {
        static const Json empty;
        return index < items.size() ? items[index] : empty;
    }

    const Json& operator[](const char* name) const {
        size_t index = 0;
        while (index < items.size() && items[index].key != name) index++;
        return at(index);
    }

    bool read(const char*& next, int depth = 0) {
        skip_space(next);
        if (*next == '"') return read_string(next, &text);
        if (*next != '{' && *next != '[') {
            const size_t length = std::strspn(next, "+-.0123456789Eaeflnrstu");
            number = std::strtod(next, nullptr);
            next += length;
            return length > 0;
        }
        const char end = *next++ == '{' ? '}' : ']';
        while (skip_space(next) != end) {
            Json item;
            if (!items.empty() && *next++ != ',') return false;
            if (end == '}' && !(read_string(next, &item.key) && skip_space(next) == ':' && *next++)) return false;
            if (depth > 32 || !item.read(next, depth + 1)) return false;
            items.push_back(item);
        }
        next++;
        return true;
    }

private:
    static char skip_space(const char*& next) { return *(next += std::strspn(next, " \t\r\n")); }

    static bool read_string(const char*& next, std::string* text) {
        if (skip_space(next) != '"') return false;
        for (next++; *next != '"'; next++) {
            const bool escaped = *next == '\\';
            next += escaped;
            if (!*next) return false;
            const char *letters = "bfnrt", *letter = escaped ? std::strchr(letters, *next) : nullptr;
            if (escaped && *next == 'u') {  // model.json is UTF-8, and escapes only control characters this way
                if (std::strspn(next + 1, "0123456789abcdefABCDEF") < 4) return false;
                const long code = std::strtol(std::string(next + 1, 4).c_str(), nullptr, 16);
                *text += code < 128 ? char(code) : '?';
                next += 4;
            } else {
                *text += letter ? "\b\f\n\r\t"[letter - letters] : *next;
            }
        }
        next++;
        return true;
    }
};

// The manifest's values. Change `confidence` freely.
struct Settings {
    std::vector<std::string> classes, outputs;
    std::string input, resize, interpolation, head, error;
    int height = 0, width = 0, pad_value = 0, max_detections = 0;
    bool bgr = false;
    double crop_fraction = 1;
    float mean[3] = {}, deviation[3] = {}, confidence = 0, nms_iou = 0;
    std::vector<int> strides;
    std::vector<std::vector<float>> anchors;  // for each stride: width, height, width, height...

    bool parse(const std::string& manifest) {
        *this = Settings();
        Json root;
        const char* next = manifest.c_str();
        if (!root.read(next) || root["format"].text != "compress-manifest") return fail("is not a compress manifest");
        if (root["version"].number != 1) return fail("has a version that this header does not read");
        const Json &spec = root["spec"], &before = spec["preprocessing"], &after = root["postprocessing"];
        const Json& network = root["graphs"].at(0)["ncnn"];
        input = network["input"].text;
        for (const Json& name : network["outputs"].items) outputs.push_back(name.text);
        for (const Json& name : spec["classes"].items) classes.push_back(name.text);
        height = int(spec["input_size"].at(0).number);
        width = int(spec["input_size"].at(1).number);
        resize = before["resize"].text;
        interpolation = before["interpolation"].text;
        crop_fraction = before["crop_fraction"].number;
        pad_value = int(before["pad_value"].number);
        bgr = before["color"].text == "bgr";
        for (int channel = 0; channel < 3; channel++) {
            mean[channel] = float(before["mean"].at(channel).number);
            deviation[channel] = float(before["std"].at(channel).number);
        }
        head = spec["head"]["kind"].text;
        for (const Json& stride : spec["head"]["strides"].items) strides.push_back(int(stride.number));
        for (const Json& level : spec["head"]["anchors"].items) {
            anchors.emplace_back();
            for (const Json& anchor : level.items)
                for (const Json& side : anchor.items) anchors.back().push_back(float(side.number));
        }
        confidence = float(after["confidence"].number);
        nms_iou = float(after["nms_iou"].number);
        max_detections = int(after["max_detections"].number);
        if (height < 1 || width < 1 || crop_fraction <= 0 || outputs.empty()) return fail("is incomplete");
        if (head == "anchors" && outputs.size() == strides.size() && anchors.size() == strides.size()) return true;
        if (head == "distances" && outputs.size() == 2 * strides.size()) return true;
        return head == "logits" || head == "raw" || fail("has a head that this header does not decode");
    }

    bool detects() const { return head == "anchors" || head == "distances"; }

private:
    bool fail(const char* cause) {
        error = std::string("model.json ") + cause;
        return false;
    }
};

// Where a picture lies in the network's input. A crop has negative offsets.
struct Placement {
    int height, width, resized_height, resized_width, top, left;
};

struct Detection {
    float x1, y1, x2, y2, score;  // in the picture's pixels
    int class_id;
};

namespace detail {

inline Placement place(const Settings& settings, int height, int width) {
    Placement at = {height, width, settings.height, settings.width, 0, 0};
    if (settings.resize == "letterbox") {
        const double scale = std::min(double(settings.height) / height, double(settings.width) / width);
        // Volatile, as a fused multiply-add would round some halves the other way.
        const volatile double exact_height = height * scale, exact_width = width * scale;
        at.resized_height = std::max(1, int(exact_height + 0.5));
        at.resized_width = std::max(1, int(exact_width + 0.5));
        at.top = (settings.height - at.resized_height) / 2;
        at.left = (settings.width - at.resized_width) / 2;
    } else if (settings.resize == "center_crop") {
        const long long least_height = (long long)(settings.height / settings.crop_fraction + 1e-6);
        const long long least_width = (long long)(settings.width / settings.crop_fraction + 1e-6);
        const bool wide = least_height * width >= least_width * height;
        at.resized_height = int(wide ? least_height : least_width * height / width);
        at.resized_width = int(wide ? least_height * width / height : least_width);
        at.top = int(std::nearbyint((settings.height - at.resized_height) / 2.0));
        at.left = int(std::nearbyint((settings.width - at.resized_width) / 2.0));
    }
    return at;
}

inline double filter_weight(double distance, bool cubic) {
    const double x = std::fabs(distance);
    if (!cubic) return std::max(1 - x, 0.0);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// Antialiased resampling of the middle axis of [lines][length][depth] bytes, in 22-bit fixed point as Pillow's is.
inline std::vector<unsigned char> resample(const unsigned char* source, int lines, int length, int depth,
                                           int new_length, bool cubic) {
    std::vector<unsigned char> result(size_t(lines) * new_length * depth);
    const double step = double(length) / new_length, widening = std::max(step, 1.0), reach = widening * (1 + cubic);
    for (int position = 0; position < new_length; position++) {
        const double centre = (position + 0.5) * step;
        const int first = std::max(int(centre - reach + 0.5), 0), end = std::min(int(centre + reach + 0.5), length);
        const auto weight = [&](int at) { return filter_weight((at + 0.5 - centre) / widening, cubic); };
        double total = 0;
        for (int at = first; at < end; at++) total += weight(at);
        std::vector<int> weights;
        for (int at = first; at < end; at++) weights.push_back(int(std::lround(weight(at) / total * (1 << 22))));
        for (size_t line = 0; line < size_t(lines); line++) {
            const unsigned char* window = source + (line * length + first) * depth;
            for (int item = 0; item < depth; item++) {
                int sum = 1 << 21;
                for (size_t tap = 0; tap < weights.size(); tap++) sum += window[tap * depth + item] * weights[tap];
                result[(line * new_length + position) * depth + item] = std::min(std::max(sum, 0) >> 22, 255);
            }
        }
    }
    return result;
}

inline float sigmoid(float logit) { return 1 / (1 + std::exp(-std::min(std::max(logit, -80.f), 80.f))); }

// The values of one cell of a channels-first map.
struct Cell {
    const float* values;
    size_t step;

    float operator[](int channel) const { return values[channel * step]; }
    Cell from(int channel) const { return {values + channel * step, step}; }

    int best(int count) const {
        int winner = 0;
        for (int channel = 1; channel < count; channel++)
            if ((*this)[channel] > (*this)[winner]) winner = channel;
        return winner;
    }

    float expectation(int bins) const {
        if (bins == 1) return values[0];
        const float peak = (*this)[best(bins)];
        float total = 0, weighted = 0;
        for (int bin = 0; bin < bins; bin++) {
            const float weight = std::exp((*this)[bin] - peak);
            total += weight;
            weighted += weight * bin;
        }
        return weighted / total;
    }
};

inline Cell cell(const ncnn::Mat& map, int index) { return {static_cast<const float*>(map.data) + index, map.cstep}; }

// Comparing logits with this spares the sigmoid of nearly every cell.
inline float logit_floor(float confidence) {
    return confidence <= 0 ? -1e30f : confidence >= 1 ? 1e30f : std::log(confidence / (1 - confidence));
}

inline void find_by_anchors(const ncnn::Mat& map, int stride, const std::vector<float>& anchors, float confidence,
                            std::vector<Detection>* found) {
    const int count = int(anchors.size() / 2);
    const float floor = logit_floor(confidence);
    for (int anchor = 0; anchor < count; anchor++) {
        for (int index = 0; index < map.w * map.h; index++) {
            const Cell logits = cell(map, index).from(anchor * (map.c / count));
            if (!(logits[4] > floor)) continue;
            const int class_id = logits.from(5).best(map.c / count - 5);
            const float score = sigmoid(logits[4]) * sigmoid(logits[5 + class_id]);
            const float x = (sigmoid(logits[0]) * 2 - 0.5f + index % map.w) * stride;
            const float y = (sigmoid(logits[1]) * 2 - 0.5f + index / map.w) * stride;
            const float across = sigmoid(logits[2]), down = sigmoid(logits[3]);
            const float half_width = 2 * across * across * anchors[2 * anchor];
            const float half_height = 2 * down * down * anchors[2 * anchor + 1];
            if (score > confidence)
                found->push_back({x - half_width, y - half_height, x + half_width, y + half_height, score, class_id});
        }
    }
}

inline void find_by_distances(const ncnn::Mat& distances, const ncnn::Mat& classes, int stride, float confidence,
                              std::vector<Detection>* found) {
    const int bins = distances.c / 4;
    const float floor = logit_floor(confidence);
    for (int index = 0; index < classes.w * classes.h; index++) {
        const int class_id = cell(classes, index).best(classes.c);
        const float logit = cell(classes, index)[class_id], x = index % classes.w + 0.5f, y = index / classes.w + 0.5f;
        if (!(logit > floor && sigmoid(logit) > confidence)) continue;
        float sides[4];
        for (int side = 0; side < 4; side++) sides[side] = cell(distances, index).from(side * bins).expectation(bins);
        found->push_back({(x - sides[0]) * stride, (y - sides[1]) * stride, (x + sides[2]) * stride,
                          (y + sides[3]) * stride, sigmoid(logit), class_id});
    }
}

inline bool overlaps(const Detection& a, const Detection& b, float iou) {
    const float shared = std::max(std::min(a.x2, b.x2) - std::max(a.x1, b.x1), 0.f) *
                         std::max(std::min(a.y2, b.y2) - std::max(a.y1, b.y1), 0.f);
    return shared > iou * ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared);
}

inline float to_picture(float position, int offset, int resized, int side) {
    return std::min(std::max((position - offset) * (float(side) / resized), 0.f), float(side));
}

}  // namespace detail

// The network's input for an upright picture whose rows have no gaps between them.
// `format` is ncnn::Mat::PIXEL_RGB, PIXEL_BGR, PIXEL_RGBA or PIXEL_BGRA.
inline ncnn::Mat prepare(const Settings& settings, const unsigned char* pixels, int format, int width, int height,
                         Placement* placement) {
    const Placement at = *placement = detail::place(settings, height, width);
    const int depth = format == ncnn::Mat::PIXEL_RGBA || format == ncnn::Mat::PIXEL_BGRA ? 4 : 3;
    const bool reversed = settings.bgr != (format == ncnn::Mat::PIXEL_BGR || format == ncnn::Mat::PIXEL_BGRA);
    std::vector<unsigned char> resized;
    // NCNN's resize reads two pixels each way, which a one-pixel side does not have.
    if (settings.interpolation == "bilinear" && std::min(width, height) > 1) {
        resized.resize(size_t(at.resized_height) * at.resized_width * depth);
        if (depth == 4)
            ncnn::resize_bilinear_c4(pixels, width, height, &resized[0], at.resized_width, at.resized_height);
        else
            ncnn::resize_bilinear_c3(pixels, width, height, &resized[0], at.resized_width, at.resized_height);
    } else {
        const bool cubic = settings.interpolation == "bicubic_antialiased";
        // Each pass rounds, so their order is Pillow's too.
        if (height - at.resized_height > std::max(2 * (width - at.resized_width), 0)) {
            resized = detail::resample(pixels, 1, height, width * depth, at.resized_height, cubic);
            resized = detail::resample(&resized[0], at.resized_height, width, depth, at.resized_width, cubic);
        } else {
            resized = detail::resample(pixels, height, width, depth, at.resized_width, cubic);
            resized = detail::resample(&resized[0], 1, height, at.resized_width * depth, at.resized_height, cubic);
        }
    }
    ncnn::Mat input(settings.width, settings.height, 3);
    const int first_x = std::max(at.left, 0), end_x = std::min(at.left + at.resized_width, settings.width);
    for (int channel = 0; channel < 3; channel++) {
        float scaled[256];
        for (int value = 0; value < 256; value++)
            scaled[value] = (value - settings.mean[channel]) / settings.deviation[channel];
        ncnn::Mat plane = input.channel(channel);
        plane.fill(scaled[settings.pad_value & 255]);
        for (int y = std::max(at.top, 0); y < std::min(at.top + at.resized_height, settings.height); y++) {
            const unsigned char* from = &resized[size_t(y - at.top) * at.resized_width * depth];
            float* to = plane.row(y);
            for (int x = first_x; x < end_x; x++)
                to[x] = scaled[from[(x - at.left) * depth + (reversed ? 2 - channel : channel)]];
        }
    }
    return input;
}

// Fills `outputs` in the manifest's order; false if NCNN fails.
inline bool run(const ncnn::Net& net, const Settings& settings, const ncnn::Mat& input,
                std::vector<ncnn::Mat>* outputs) {
    outputs->assign(settings.outputs.size(), ncnn::Mat());
    ncnn::Extractor extractor = net.create_extractor();
    if (extractor.input(settings.input.c_str(), input)) return false;
    for (size_t index = 0; index < outputs->size(); index++)
        if (extractor.extract(settings.outputs[index].c_str(), (*outputs)[index]) || (*outputs)[index].empty())
            return false;
    return true;
}

// A detector's boxes, best first. A box takes its best class, and suppression is within a class.
inline std::vector<Detection> detect(const Settings& settings, const std::vector<ncnn::Mat>& outputs,
                                     const Placement& at) {
    std::vector<Detection> found, kept;
    for (size_t level = 0; level < settings.strides.size(); level++) {
        const int stride = settings.strides[level];
        if (settings.head == "anchors")
            detail::find_by_anchors(outputs[level], stride, settings.anchors[level], settings.confidence, &found);
        else
            detail::find_by_distances(outputs[2 * level], outputs[2 * level + 1], stride, settings.confidence, &found);
    }
    const auto scores_more = [](const Detection& a, const Detection& b) { return a.score > b.score; };
    std::stable_sort(found.begin(), found.end(), scores_more);
    for (const Detection& box : found) {
        if (int(kept.size()) == settings.max_detections) break;
        const auto hides = [&](const Detection& better) {
            return better.class_id == box.class_id && detail::overlaps(better, box, settings.nms_iou);
        };
        if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(box);
    }
    for (Detection& box : kept) {
        for (float* x : {&box.x1, &box.x2}) *x = detail::to_picture(*x, at.left, at.resized_width, at.width);
        for (float* y : {&box.y1, &box.y2}) *y = detail::to_picture(*y, at.top, at.resized_height, at.height);
    }
    return kept;
}

// A classifier's probability for each of `settings.classes`.
inline std::vector<float> classify(const std::vector<ncnn::Mat>& outputs) {
    const ncnn::Mat logits = outputs[0].reshape(outputs[0].w * outputs[0].h * outputs[0].d * outputs[0].c);
    const float* first = logits;
    std::vector<float> chances(first, first + logits.w);
    const float peak = *std::max_element(chances.begin(), chances.end());
    float total = 0;
    for (float& chance : chances) total += chance = std::exp(chance - peak);
    for (float& chance : chances) chance /= total;
    return chances;
}

}  // namespace compress_vision
