import xml.etree.ElementTree as ET

from opsweep import figures


def test_control_characters_in_a_name_leave_the_svg_well_formed(tmp_path):
    figures.draw(str(tmp_path / "f.png"), "", lambda chart: chart.rows("a\x01b", ["op\x08\x1b[0m", "x\x00"]))
    assert "op\ufffd" in "".join(ET.parse(tmp_path / "f.svg").getroot().itertext())
