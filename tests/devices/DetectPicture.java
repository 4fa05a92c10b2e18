import com.example.vision.Detector;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** Calls the Android example as an app would. Usage: DetectPicture FOLDER WIDTH HEIGHT < RGBA */
public final class DetectPicture {
    public static void main(String[] arguments) throws IOException {
        Path folder = Path.of(arguments[0]);
        byte[] manifest = Files.readAllBytes(folder.resolve("model.json"));
        byte[] param = Files.readAllBytes(folder.resolve("model.ncnn.param"));
        byte[] weights = Files.readAllBytes(folder.resolve("model.ncnn.bin"));
        byte[] pixels = System.in.readAllBytes();
        ByteBuffer rgba = ByteBuffer.allocateDirect(pixels.length).put(pixels);
        int width = Integer.parseInt(arguments[1]), height = Integer.parseInt(arguments[2]);
        try (Detector detector = new Detector(manifest, param, weights)) {
            for (Detector.Box box : detector.detect(rgba, width, height)) {
                String line = box.x1 + " " + box.y1 + " " + box.x2 + " " + box.y2 + " " + box.score + " " + box.name;
                System.out.write((line + "\n").getBytes(StandardCharsets.UTF_8));
            }
        }
    }
}
