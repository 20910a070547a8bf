"""Videos, GPX files and photographs, as cameras and watches write them."""

from datetime import UTC, datetime
from fractions import Fraction
from io import BytesIO

import av
import PIL.Image
from PIL.ExifTags import GPS, IFD, Base

MILLISECOND = Fraction(1, 1000)


def iso(seconds, zone=UTC):
    return datetime.fromtimestamp(seconds, zone).isoformat().replace("+00:00", "Z")


def write_video(path, images, start=None, rotation=0, **options):
    """`images` are seconds from the start, and BGR pixels."""
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update({} if start is None else {"creation_time": iso(start)})
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
        for number, (seconds, pixels) in enumerate(images):
            if not number:
                codec = stream.codec_context
                (codec.height, codec.width, _), codec.time_base = pixels.shape, MILLISECOND
                stream.set_display_rotation(rotation)
            frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
            frame.pts, frame.time_base = round(seconds * 1000), MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def gpx_text(points, version="1.1", zone=UTC, more=""):
    """`points` are seconds, latitude and longitude. None starts a new segment."""
    rows = [
        f'<trkpt lat="{each[1]:.8f}" lon="{each[2]:.8f}"><time>{iso(each[0], zone)}</time>{more}</trkpt>'
        if each
        else "</trkseg><trkseg>"
        for each in points
    ]
    spaces = f'xmlns="http://www.topografix.com/GPX/{version.replace(".", "/")}" xmlns:w="urn:watch"'
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<gpx version="{version}" creator="watch" {spaces}>'
    return "\n".join([start, "<trk><name>Étang</name><trkseg>", *rows, "</trkseg></trk></gpx>"])


def write_photograph(path, jpeg, latitude, longitude, camera=(), gps=(), orientation=1):
    """`camera` and `gps` are more tags, by name."""
    tags = PIL.Image.Exif()
    tags[Base.Orientation] = orientation
    tags[IFD.Exif] = {Base[name]: value for name, value in dict(camera).items()}
    place = {"GPSLatitudeRef": "NS"[latitude < 0], "GPSLongitudeRef": "EW"[longitude < 0]}
    for name, degrees in (("GPSLatitude", abs(latitude)), ("GPSLongitude", abs(longitude))):
        minutes, seconds = divmod(round(degrees * 3600, 4), 60)
        place[name] = (*divmod(minutes, 60), seconds)
    tags[IFD.GPSInfo] = {GPS[name]: value for name, value in (place | dict(gps)).items()}
    PIL.Image.open(BytesIO(jpeg)).save(path, "JPEG", exif=tags)
