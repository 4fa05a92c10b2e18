#include <jni.h>

#include <memory>

#include "compress_vision.h"

namespace vision = compress_vision;

namespace {

struct Detector {
    vision::Settings settings;
    std::vector<unsigned char> weights;  // the network points into these, so they outlive it
    ncnn::Net net;
};

template <typename Bytes>
Bytes copy_of(JNIEnv* env, jbyteArray array) {
    Bytes bytes(env->GetArrayLength(array), 0);
    if (!bytes.empty()) env->GetByteArrayRegion(array, 0, bytes.size(), reinterpret_cast<jbyte*>(&bytes[0]));
    return bytes;
}

// An empty text means success.
std::string load(Detector* detector, const std::string& manifest, const std::string& param) {
    if (!detector->settings.parse(manifest)) return detector->settings.error;
    if (!detector->settings.detects()) return "model.json does not describe a detector";
    if (detector->net.load_param_mem(param.c_str())) return "NCNN cannot read model.ncnn.param";
    const std::vector<unsigned char>& weights = detector->weights;
    if (weights.empty() || size_t(detector->net.load_model(weights.data())) != weights.size())
        return "model.ncnn.bin does not belong to model.ncnn.param";
    return "";
}

void refuse(JNIEnv* env, const std::string& cause) {
    env->ThrowNew(env->FindClass("java/lang/IllegalArgumentException"), cause.c_str());
}

}  // namespace

extern "C" {

JNIEXPORT jlong JNICALL Java_com_example_vision_Detector_open(JNIEnv* env, jclass, jbyteArray manifest,
                                                              jbyteArray param, jbyteArray weights) {
    std::unique_ptr<Detector> detector(new Detector);
    detector->weights = copy_of<std::vector<unsigned char>>(env, weights);
    const auto error = load(detector.get(), copy_of<std::string>(env, manifest), copy_of<std::string>(env, param));
    if (error.empty()) return reinterpret_cast<jlong>(detector.release());
    refuse(env, error);
    return 0;
}

// Six numbers a box: x1, y1, x2, y2, score and class.
JNIEXPORT jfloatArray JNICALL Java_com_example_vision_Detector_find(JNIEnv* env, jclass, jlong handle, jobject rgba,
                                                                    jint width, jint height) {
    const Detector& detector = *reinterpret_cast<Detector*>(handle);
    const auto* pixels = static_cast<const unsigned char*>(env->GetDirectBufferAddress(rgba));
    if (!pixels || width < 1 || height < 1 || env->GetDirectBufferCapacity(rgba) != jlong(width) * height * 4) {
        refuse(env, "the pixels must be a direct buffer of width x height x 4 bytes");
        return nullptr;
    }
    vision::Placement placement;
    const auto input = vision::prepare(detector.settings, pixels, ncnn::Mat::PIXEL_RGBA, width, height, &placement);
    std::vector<ncnn::Mat> outputs;
    if (!vision::run(detector.net, detector.settings, input, &outputs)) {
        refuse(env, "NCNN cannot run the network that model.json describes");
        return nullptr;
    }
    std::vector<float> rows;
    for (const vision::Detection& box : vision::detect(detector.settings, outputs, placement))
        rows.insert(rows.end(), {box.x1, box.y1, box.x2, box.y2, box.score, float(box.class_id)});
    jfloatArray result = env->NewFloatArray(rows.size());
    if (result) env->SetFloatArrayRegion(result, 0, rows.size(), rows.data());
    return result;
}

// As bytes, because JNI's strings are not quite UTF-8.
JNIEXPORT jbyteArray JNICALL Java_com_example_vision_Detector_className(JNIEnv* env, jclass, jlong handle, jint id) {
    const std::string& name = reinterpret_cast<Detector*>(handle)->settings.classes[id];
    jbyteArray result = env->NewByteArray(name.size());
    if (result) env->SetByteArrayRegion(result, 0, name.size(), reinterpret_cast<const jbyte*>(name.data()));
    return result;
}

JNIEXPORT void JNICALL Java_com_example_vision_Detector_release(JNIEnv*, jclass, jlong handle) {
    delete reinterpret_cast<Detector*>(handle);
}
}
