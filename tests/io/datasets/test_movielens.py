import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import penchant as pc

# Two made-up films in each layout.
RELEASES = {
    "100k": {
        "u.data": b"1\t1\t5\t881250949\n1\t2\t3\t881250950\n",
        "u.item": "1|Café (1995)|01-Jan-1995||x|0|1|0|0|0|1".encode("latin-1")
        + b"|0" * 13
        + b"\n2|unknown||||1"
        + b"|0" * 18
        + b"\n",
        "u.user": b"1|25|F|writer|02139\n",
    },
    "1m": {
        "ratings.dat": b"1::1::5::881250949\n1::2::3::881250950\n",
        "movies.dat": "1::Café (1995)::Action|Comedy\n2::unknown::\n".encode("latin-1"),
        "users.dat": b"1::F::25::20::02139\n",
    },
    "10m": {
        "ratings.dat": b"1::1::5::881250949\n1::2::3::881250950\n",
        "movies.dat": "1::Café (1995)::Action|Comedy\n2::unknown::(no genres listed)\n".encode(),
        "tags.dat": b'1::1::"odd::1\n1::1::Funny::2\n2::1::funny::3\n',
    },
    "32m": {
        "ratings.csv": b"userId,movieId,rating,timestamp\r\n1,1,5.0,881250949\r\n1,2,3.0,881250950\r\n",
        "movies.csv": "movieId,title,genres\r\n1,Café (1995),Action|Comedy\n2,unknown,".encode(),
        "tags.csv": b'userId,movieId,tag,timestamp\r\n1,1,"""odd",1\r\n1,1,Funny,2\n2,1,funny,3',
    },
}


def zipped(release):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in RELEASES[release].items():
            archive.writestr(f"ml-{release}/{name}", content)
    return buffer.getvalue()


@pytest.mark.parametrize("release", RELEASES)
def test_each_layout_as_a_zip_and_as_a_folder(file, tmp_path, release):
    shutil.unpack_archive(file(zipped(release), "ml.zip"), tmp_path / "unpacked")
    for source in ("ml.zip", "unpacked", f"unpacked/ml-{release}"):
        data = pc.read(tmp_path / source)
        assert data.to_frame().drop("timestamp").rows() == [(1, 1, 5), (1, 2, 3)]
        assert data.to_frame()["timestamp"][0].year == 1997
        assert data.items[:, :4].rows() == [
            (1, "Café (1995)", 1995, ["Action", "Comedy"]),
            (2, "unknown", None, []),
        ]
        if release in ("100k", "1m"):
            assert data.users.rows() == [(1, 25, "F", "writer", "02139")]
        else:
            assert data.items["tags"].to_list() == [["funny", '"odd'], []]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A stand-in for GroupLens on loopback. Set `reply` to (status, claimed length, body)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            status, length, body = httpd.reply
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.reply = [], (200, None, zipped("100k"))
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PENCHANT_MOVIELENS_URL", f"http://127.0.0.1:{httpd.server_port}/data")
        monkeypatch.setenv("PENCHANT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield httpd
        httpd.shutdown()


def test_a_release_is_downloaded_once(server):
    assert len(pc.movielens("100K")) == len(pc.read("movielens:100k")) == 2
    assert server.requests == ["/data/ml-100k.zip"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((404, None, b""), "Not Found"),
        ((200, 10_000, zipped("100k")), "closed early"),
        ((200, None, b"<html>Sign in to this network</html>"), "not a zip"),
        ((200, None, zipped("100k").replace(b"writer", b"waiter")), "damaged"),
        ((200, 2**40, b""), "too large"),
    ],
    ids=["missing", "cut off", "not a zip", "altered", "endless"],
)
def test_a_failed_download_leaves_no_file(server, tmp_path, reply, message):
    server.reply = reply
    with pytest.raises(pc.PenchantError, match=f"Cannot download .*{message}"):
        pc.movielens("100k")
    assert not list((tmp_path / "cache/movielens").iterdir())


def test_an_unknown_release_is_never_requested(server):
    with pytest.raises(pc.PenchantError, match="no MovieLens release"):
        pc.movielens("../100k")
    assert not server.requests
