# Draws the numbers of the attached spreadsheet as bars, with the standard library alone.
import re, struct, zipfile, zlib

sheet = zipfile.ZipFile("uploads/budget.xlsx").read("xl/worksheets/sheet1.xml").decode()
numbers = [float(it) for it in re.findall(r'<c (?![^>]*t="s")[^>]*><v>([0-9.]+)</v>', sheet)]
heights = [100 * it / max(numbers) for it in numbers]
rows = [b"\0" + b"".join((b"\0" if it >= 100 - y else b"\xff") * 10 for it in heights) for y in range(100)]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


header = struct.pack(">IIBBBBB", 10 * len(heights), 100, 8, 0, 0, 0, 0)
with open("chart.png", "wb") as file:
    file.write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header))
    file.write(chunk(b"IDAT", zlib.compress(b"".join(rows))) + chunk(b"IEND", b""))
