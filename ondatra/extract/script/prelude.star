# What scripts see. `_host` calls the method of that name in host.py.
# A name that ends in `_` replaces the interpreter's own, which this file still needs.

_ROWS_IN_A_CHUNK = 2000

def unpack(text):
    below = []
    for values, places, ends, key_sets, wide in json.decode(text):
        for at in wide:
            values[at] = int(values[at])
        start = 0
        for at, end in zip(places, ends):
            keys = key_sets[values[at]]
            values[at] = below[start:end] if keys == None else dict(zip(keys, below[start:end]))
            start = end
        below = values
    return below[0]

def _require_finite(value, place):
    if type(value) == "float" and value - value != 0:
        fail("%s is %r, which JSON cannot hold: use None instead" % (place or "the value", value))
    elif type(value) == "dict":
        for key, item in value.items():
            _require_finite(item, "field `%s`" % key)
    elif type(value) == "struct":
        _require_finite({name: getattr(value, name) for name in dir(value)}, place)
    elif type(value) in ("list", "tuple"):
        for item in value:
            _require_finite(item, place)

def encode(value):
    text = json.encode(value)

    # NaN and infinity are written as null.
    if "null" in text:
        shown = repr(value)
        if "nan" in shown or "inf" in shown:
            _require_finite(value, "")
    return text

def _decode(text):
    return unpack(_host("decode_json", text))

json_ = struct(encode = encode, decode = _decode)

def str_(value):
    # The interpreter prints large and small fractions with seven digits only.
    return json.encode(value) if type(value) == "float" and value - value == 0 else str(value)

def print_(*values, sep = " "):
    _host("print", sep.join([str_(value) for value in values]))

def format_(value, spec = ""):
    return _host("format", value, spec) if spec else str_(value)

def round_(number, digits = None):
    return _host("round", number, digits)

def sum_(values, start = 0):
    for value in values:
        start = start + value
    return start

def sleep_(seconds):
    _host("sleep", seconds)

def abort_():
    _host("abort")

def query_(sql, params = None):
    return unpack(_host("query", sql, params))

def _env_get(name, default = None):
    value = _host("env", name)
    return default if value == None else value

env_ = struct(get = _env_get)

def _response(connection, method, url, options):
    ok, status_code, packed, text, headers, links, final_url = _host("request", connection, method, url, options)
    if not ok:
        _host("place_http_error", call_stack())
    return struct(
        ok = ok,
        status_code = status_code,
        json = unpack(packed) if packed else None,
        text = text,
        headers = headers,
        links = links,
        url = final_url,
    )

def _http(method):
    return lambda url, params = None, **options: _response(None, method, url, dict(options, params = params))

http_ = struct(get = _http("GET"), post = _http("POST"), put = _http("PUT"), patch = _http("PATCH"), delete = _http("DELETE"))

def connection_(name):
    _host("require_connection", name)

    def request(method, path, params = None, **options):
        return _response(name, method, path, dict(options, params = params))

    def parsed(method):
        return lambda path, params = None, **options: unpack(_host("request_json", name, method, path, dict(options, params = params)))

    return struct(get = parsed("GET"), post = parsed("POST"), request = request)

def _library_function(module, name):
    def call(*args, **kwargs):
        result = _host("library", module, name, args, kwargs)
        return unpack(result[0]) if type(result) == "list" else result

    return call

def _library(module):
    functions = {name: _library_function(module, name) for name in _FUNCTIONS[module]}
    return struct(**(functions | _CONSTANTS.get(module, {})))

crypto_ = _library("crypto")
csv_ = _library("csv")
math_ = _library("math")
re_ = _library("re")
time_ = _library("time")
url_ = _library("url")
xml_ = _library("xml")

def _writer(output, to):
    lines = []

    def flush():
        if lines:
            _host("save_lines", output, "\n".join(lines), len(lines))
            lines.clear()

    def row(values):
        if type(values) != "dict":
            fail("save.row: got %s, want a dict such as {\"name\": value}" % type(values))
        lines.append(encode(values))
        if len(lines) >= _ROWS_IN_A_CHUNK:
            flush()

    def rows(records):
        if type(records) not in ("list", "tuple"):
            fail("save.rows: got %s, want a list of dicts" % type(records))
        for values in records:
            row(values)

    def columns(lists):
        if type(lists) != "dict":
            fail("save.columns: got %s, want a dict of lists" % type(lists))
        flush()
        _host("save_columns", output, encode(lists))

    def count():
        return _host("saved", output) + len(lines)

    return struct(row = row, rows = rows, columns = columns, count = count, to = to), flush

def new_save():
    """`save`, and a function that hands over the rows it still holds."""
    writers = {}

    def to(output):
        if output not in writers:
            _host("saved", output)
            writers[output] = _writer(output, to)
        return writers[output][0]

    def flush():
        for _, flush_one in writers.values():
            flush_one()

    return to(""), flush
