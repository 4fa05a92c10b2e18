package com.example.vision;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

public final class Detector implements AutoCloseable {
    /** Corners are in the picture's pixels. */
    public static final class Box {
        public float x1, y1, x2, y2, score;
        public String name;
    }

    static {
        System.loadLibrary("detector");
    }

    private long handle;

    /** Takes the contents of model.json, model.ncnn.param and model.ncnn.bin. */
    public Detector(byte[] manifest, byte[] param, byte[] weights) {
        handle = open(manifest, param, weights);
    }

    /** The boxes, best first, in an upright picture given as a direct buffer of RGBA bytes. */
    public synchronized List<Box> detect(ByteBuffer rgba, int width, int height) {
        if (handle == 0) throw new IllegalStateException("the detector is closed");
        float[] rows = find(handle, rgba, width, height);
        List<Box> boxes = new ArrayList<>();
        for (int at = 0; at < rows.length; at += 6) {
            Box box = new Box();
            box.x1 = rows[at];
            box.y1 = rows[at + 1];
            box.x2 = rows[at + 2];
            box.y2 = rows[at + 3];
            box.score = rows[at + 4];
            box.name = new String(className(handle, (int) rows[at + 5]), StandardCharsets.UTF_8);
            boxes.add(box);
        }
        return boxes;
    }

    @Override
    public synchronized void close() {
        release(handle);
        handle = 0;
    }

    private static native long open(byte[] manifest, byte[] param, byte[] weights);
    private static native float[] find(long handle, ByteBuffer rgba, int width, int height);
    private static native byte[] className(long handle, int id);
    private static native void release(long handle);
}
