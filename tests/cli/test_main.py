from tests.support.models import make_model


def test_names_are_printed_whatever_the_systems_encoding(cli, tmp_path):
    make_model(["温度"]).save(tmp_path / "m")
    assert "温度" in cli("inspect", tmp_path / "m", env={"PYTHONIOENCODING": "cp1252"}).stdout
