// Runs one NCNN model on a phone. Usage: runner [CORE...], which pins it to those cores.
//
// A request on standard input is a line of words that ends with a count of bytes, then a line with those bytes in
// base64, as adb on Windows does not pass binary input. The reply is one line: "compress-reply " and a JSON object.
//
//   describe                               the processor
//   configure                              bytes: the manifest
//   load PARAM BIN THREADS fp16|fp32       the network
//   frame HEIGHT WIDTH                     bytes: an RGB picture; replies with the outputs and their decoding
//   infer HEIGHT WIDTH                     bytes: the network's input; replies with the outputs
//   time WARM_SECONDS SECONDS              times the network on the last frame
//   stages                                 times that frame's preprocessing and decoding
//   profile SECONDS                        times each layer on that frame
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>

#include "compress_vision.h"
#include "cpu.h"
#include "layer.h"

namespace {

namespace vision = compress_vision;

const int PROTOCOL = 1;
const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void begin_reply() { std::printf("compress-reply {"); }

void end_reply() {
    std::printf("}\n");
    std::fflush(stdout);
}

[[noreturn]] void fail(const std::string& cause) {
    begin_reply();
    std::printf("\"error\": \"%s\"", cause.c_str());
    end_reply();
    _exit(1);
}

int read_integer() {
    int value;
    if (std::scanf("%d", &value) != 1 || value < 0) fail("the runner expected a number");
    return value;
}

std::string read_word() {
    char word[4096];
    if (std::scanf("%4095s", word) != 1) _exit(0);
    return word;
}

// Decoded as it arrives, so that no second copy adds to the peak RAM.
std::vector<unsigned char> read_bytes() {
    std::vector<unsigned char> bytes(read_integer());
    unsigned char values[256] = {};
    for (int value = 0; value < 64; value++) values[int(BASE64[value])] = value;
    unsigned pending = 0, bits = 0;
    getchar_unlocked();  // the end of the request's line
    for (size_t filled = 0; filled < bytes.size();) {
        const int letter = getchar_unlocked();
        if (letter == EOF) _exit(0);
        pending = pending << 6 | values[letter];
        if ((bits += 6) >= 8) bytes[filled++] = pending >> (bits -= 8);
    }
    if (bytes.size() % 3) std::scanf("%*[=]");
    return bytes;
}

void print_base64(const ncnn::Mat& values) {
    unsigned pending = 0, bits = 0;
    for (int channel = 0; channel < values.c; channel++) {
        const unsigned char* bytes = values.channel(channel);
        for (size_t index = 0; index < sizeof(float) * values.w * values.h * values.d; index++) {
            pending = pending << 8 | bytes[index];
            for (bits += 8; bits >= 6;) putchar_unlocked(BASE64[pending >> (bits -= 6) & 63]);
        }
    }
    if (bits) std::printf("%c%s", BASE64[pending << (6 - bits) & 63], bits == 2 ? "==" : "=");
}

// JSON has no NaN; the outputs beside these numbers show it.
void print_numbers(const std::vector<float>& numbers) {
    std::printf("[");
    for (size_t index = 0; index < numbers.size(); index++)
        std::printf(std::isfinite(numbers[index]) ? "%s%.9g" : "%snull", index ? "," : "", numbers[index]);
    std::printf("]");
}

double now_ms(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

float median(std::vector<float> samples) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

template <typename Work>
std::vector<float> repeat(double seconds, size_t least, Work work) {
    std::vector<float> samples;
    for (const double end = now_ms() + seconds * 1e3; samples.size() < least || now_ms() < end;) {
        const double start = now_ms();
        work();
        samples.push_back(float(now_ms() - start));
    }
    return samples;
}

// The number in the first line of a file that matches `pattern`, or 0.
long read_figure(const std::string& path, const char* pattern) {
    long figure = 0;
    if (FILE* file = std::fopen(path.c_str(), "r")) {
        char line[256];
        while (std::fgets(line, sizeof line, file) && std::sscanf(line, pattern, &figure) != 1) continue;
        std::fclose(file);
    }
    return figure;
}

void describe() {
    read_bytes();
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) fail("the runner cannot list the cores");
    begin_reply();
    std::printf("\"protocol\": %d, \"ncnn\": \"%s\", \"top_khz\": [", PROTOCOL, NCNN_VERSION_STRING);
    for (int core = 0, listed = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &allowed)) continue;
        const std::string path = "/sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpufreq/cpuinfo_max_freq";
        std::printf("%s[%d, %ld]", listed++ ? "," : "", core, read_figure(path, "%ld"));
    }
    std::string features = ncnn::cpu_support_arm_neon() ? ",\"neon\"" : "";
#if NCNN_ARM82
    if (ncnn::cpu_support_arm_asimdhp()) features += ",\"fp16\"";
    if (ncnn::cpu_support_arm_asimddp()) features += ",\"dotprod\"";
#endif
    std::printf("], \"features\": [%s]", features.c_str() + !features.empty());
}

class Session {
public:
    void configure() {
        const std::vector<unsigned char> manifest = read_bytes();
        if (!settings.parse(std::string(manifest.begin(), manifest.end()))) fail(settings.error);
        begin_reply();
    }

    void load() {
        const std::string param = read_word(), weights = read_word();
        net.opt.num_threads = read_integer();
        net.opt.use_fp16_arithmetic = net.opt.use_fp16_storage = net.opt.use_fp16_packed = read_word() == "fp16";
        read_bytes();
        const double start = now_ms();
        if (net.load_param(param.c_str()) || net.load_model(weights.c_str())) fail("NCNN cannot load the model");
        begin_reply();
        std::printf("\"load_ms\": %f", now_ms() - start);
    }

    void frame() {
        height = read_integer();
        width = read_integer();
        pixels = read_bytes();
        if (pixels.empty() || pixels.size() != size_t(height) * width * 3) fail("the picture has the wrong size");
        prepare();
        run();
        decode();
        print_outputs();
        std::printf(", \"probabilities\": ");
        print_numbers(probabilities);
        std::printf(", \"detections\": [");
        for (const vision::Detection& box : detections) {
            if (&box != &detections[0]) std::printf(",");
            print_numbers({box.x1, box.y1, box.x2, box.y2, box.score, float(box.class_id)});
        }
        std::printf("]");
    }

    void infer() {
        const int rows = read_integer(), columns = read_integer();
        const std::vector<unsigned char> bytes = read_bytes();
        const size_t plane = sizeof(float) * rows * columns;
        if (bytes.empty() || bytes.size() != 3 * plane) fail("the input has the wrong size");
        input.create(columns, rows, 3);
        for (int channel = 0; channel < 3; channel++)
            std::memcpy(input.channel(channel).data, &bytes[channel * plane], plane);
        run();
        print_outputs();
    }

    void time() {
        const double warm_seconds = std::atof(read_word().c_str()), seconds = std::atof(read_word().c_str());
        read_bytes();
        // A run that outlasts the warm-up several times over hardly feels the clocks rising.
        if (last_run_ms < 10 * warm_seconds * 1e3) repeat(warm_seconds, 1, [&] { run(); });
        const double cpu_start = now_ms(CLOCK_PROCESS_CPUTIME_ID);
        const std::vector<float> samples = repeat(seconds, 1, [&] { run(); });
        const double cpu_ms = now_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
        begin_reply();
        // Not ru_maxrss, which is inherited from the parent.
        std::printf("\"peak_ram_kib\": %ld, ", read_figure("/proc/self/status", "VmHWM: %ld"));
        std::printf("\"cpu_ms\": %f, \"samples_ms\": ", cpu_ms);
        print_numbers(samples);
    }

    void stages() {
        read_bytes();
        if (pixels.empty()) fail("the runner has no frame");
        const float preprocess_ms = median(repeat(0.02, 3, [&] { prepare(); }));
        const float decode_ms = median(repeat(0.005, 3, [&] { decode(); }));
        begin_reply();
        std::printf("\"preprocess_ms\": %f, \"decode_ms\": %f", preprocess_ms, decode_ms);
    }

    // Asking for each layer's output in turn computes just that layer.
    void profile() {
        const double seconds = std::atof(read_word().c_str());
        read_bytes();
        // NCNN copies a result out of its own pool, but not out of ours.
        ncnn::PoolAllocator pool;
        pool.set_size_compare_ratio(0);
        std::vector<std::vector<float>> samples(net.layers().size());
        repeat(seconds, 3, [&] {
            ncnn::Extractor extractor = net.create_extractor();
            extractor.set_blob_allocator(&pool);
            extractor.input(settings.input.c_str(), input);
            for (size_t index = 0; index < samples.size(); index++) {
                const int as_stored = 1;
                const double start = now_ms();
                ncnn::Mat result;
                if (extractor.extract(net.layers()[index]->tops[0], result, as_stored)) fail("NCNN cannot run a layer");
                samples[index].push_back(float(now_ms() - start));
            }
        });
        std::vector<float> medians;
        for (const std::vector<float>& layer : samples) medians.push_back(median(layer));
        begin_reply();
        std::printf("\"layers_ms\": ");
        print_numbers(medians);
    }

private:
    void prepare() { input = vision::prepare(settings, &pixels[0], ncnn::Mat::PIXEL_RGB, width, height, &placement); }

    void run() {
        const double start = now_ms();
        if (!vision::run(net, settings, input, &outputs)) fail("NCNN cannot run the model");
        last_run_ms = now_ms() - start;
    }

    void decode() {
        if (settings.detects()) detections = vision::detect(settings, outputs, placement);
        if (settings.head == "logits") probabilities = vision::classify(outputs);
    }

    void print_outputs() {
        begin_reply();
        std::printf("\"outputs\": [");
        for (const ncnn::Mat& output : outputs) {
            std::printf("%s{\"shape\": [", &output == &outputs[0] ? "" : ",");
            if (output.dims >= 3) std::printf("%d,", output.c);
            if (output.dims == 4) std::printf("%d,", output.d);
            if (output.dims >= 2) std::printf("%d,", output.h);
            std::printf("%d], \"values\": \"", output.w);
            print_base64(output);
            std::printf("\"}");
        }
        std::printf("]");
    }

    ncnn::Net net;
    vision::Settings settings;
    int height = 0, width = 0;
    double last_run_ms = 0;
    std::vector<unsigned char> pixels;
    vision::Placement placement = {};
    ncnn::Mat input;
    std::vector<ncnn::Mat> outputs;
    std::vector<vision::Detection> detections;
    std::vector<float> probabilities;
};

}  // namespace

int main(int count, char** cores) {
    // Before any thread exists, so that all inherit it; NCNN's own call misses some of SimpleOMP's threads.
    cpu_set_t pinned;
    CPU_ZERO(&pinned);
    for (int index = 1; index < count; index++) CPU_SET(std::atoi(cores[index]), &pinned);
    if (count > 1 && sched_setaffinity(0, sizeof pinned, &pinned))
        fail("the chosen cores are switched off; wake the phone, or use --cores all");
    static char output_buffer[1 << 16], input_buffer[1 << 16];
    std::setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    std::setvbuf(stdin, input_buffer, _IOFBF, sizeof input_buffer);
    for (Session session;; end_reply()) {
        const std::string request = read_word();
        if (request == "describe") describe();
        else if (request == "configure") session.configure();
        else if (request == "load") session.load();
        else if (request == "frame") session.frame();
        else if (request == "infer") session.infer();
        else if (request == "time") session.time();
        else if (request == "stages") session.stages();
        else if (request == "profile") session.profile();
        else fail("the runner was built for another version of compress");
    }
}
