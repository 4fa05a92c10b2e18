import compress


def test_the_rice_tables_are_measured_on_a_phone(plug_in):
    """CBAM needs layers that the other YOLOs do not, and the runner is built with only some of NCNN's."""
    plug_in()
    result = compress.tables("rice", rows="yolov7-tiny-cbam", width=0.05, imgsz=64, device="adb", seconds=0.01)
    figures = result["rows"]["yolov7-tiny-cbam"]["figures"]
    assert figures["device"] == result["environment"]["device"] != "local"
    assert figures["output_error"] < 0.01
    assert any(figures["device"] in note for note in result["tables"]["Table 4. Efficiency"]["notes"])
