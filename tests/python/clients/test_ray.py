import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import anyfer

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Every node then takes the loopback address.
ray = pytest.importorskip("ray")
parquet = pytest.importorskip("pyarrow.parquet")
pytest.importorskip("anyfer.ray")

STRIDE = 10


@pytest.fixture(scope="module", autouse=True)
def two_nodes():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 2, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    ray.init(cluster.address, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="module")
def detector(corpus):
    return anyfer.Detector(corpus / "models/onnx/yolox_nano.onnx", precision="f32", conf=0.4, threads=1)


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for copy in range(6):
        (folder / str(copy)).mkdir()
        for image in (corpus / "coco").rglob("*.jpg"):
            shutil.copyfile(image, folder / str(copy) / image.name)
    shutil.copyfile(corpus / "video/people.mp4", folder / "people.mp4")
    (folder / "broken.jpg").write_text("not a picture")
    (folder / "labels.txt").write_text("0 0.5 0.5 1 1")
    return folder


@pytest.fixture(scope="module")
def expected(detector, folder):
    """The frames of one process, by their source and number."""
    files = [path for path in folder.rglob("*.*") if path.name not in ("broken.jpg", "labels.txt")]
    results = (result for file in files for result in detector.detect_video(file, stride=STRIDE))
    return {(it.source, it.frame): [(list(box.xyxy), box.name, box.score) for box in it] for it in results}


def check(output, folder, expected):
    rows = parquet.read_table(output).to_pylist()
    [bad] = [row for row in rows if row["error"]]
    assert (bad["source"], bad["frame"], "broken.jpg" in bad["error"]) == (str(folder / "broken.jpg"), None, True)
    rows.remove(bad)
    assert sorted((row["source"], row["frame"]) for row in rows) == sorted(expected)
    for row in rows:
        assert [(box["xyxy"], box["name"], box["score"]) for box in row["detections"]] == expected[
            row["source"], row["frame"]
        ]


def living_workers():
    actors = ray._private.state.actors().values()
    return [actor for actor in actors if "_Worker" in actor["ActorClassName"] and actor["State"] == "ALIVE"]


def test_two_nodes_give_the_rows_of_one_process_though_a_worker_is_killed(detector, folder, expected, tmp_path):
    output = tmp_path / "rows"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(anyfer.ray.detect, detector, folder, output, workers=3, stride=STRIDE)
        while not (len(living_workers()) == 3 and any(output.rglob("*.parquet"))):
            assert not job.done(), job.result()
            time.sleep(0.1)
        workers = living_workers()
        assert len({worker["Address"]["NodeID"] for worker in workers}) == 2
        os.kill(workers[0]["Pid"], signal.SIGKILL)
        assert not job.done()
        job.result(timeout=600)
    assert ray._private.state.actors(workers[0]["ActorID"])["NumRestarts"] >= 1
    check(output, folder, expected)

    with pytest.raises(ValueError, match="exist"):
        anyfer.ray.detect(detector, folder, output)
    check(output, folder, expected)


def test_whatever_is_wrong_with_a_listed_file_is_its_row(detector, folder, tmp_path):
    bad = [folder / "0", folder / "labels.txt", folder / "missing.jpg"]
    anyfer.ray.detect(detector, [*bad, "samples/coffee.png"], tmp_path / "rows")
    rows = {row["source"]: row for row in parquet.read_table(tmp_path / "rows").to_pylist()}
    assert all(str(path) in rows.pop(str(path))["error"] for path in bad)
    assert [(row["error"], row["time"], row["width"]) for row in rows.values()] == [(None, 0, 600)]
