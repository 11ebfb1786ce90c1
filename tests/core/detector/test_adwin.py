from river.drift import ADWIN

from er_monitor.core.detector.adwin import adwin_class


def test_river_still_keeps_adwin_in_a_module_that_loads_alone():
    def detections(detector):
        return [detector.update(step // 200) or detector.drift_detected for step in range(400)]

    found = detections(adwin_class()())
    assert any(found)
    assert found == detections(ADWIN())
