"""Seeded JSON schemas and regular expressions, each with a way to draw values that fit it or nearly do."""

import random
from collections.abc import Callable
from dataclasses import dataclass

TEXTS = [
    "",
    "a",
    "ab",
    "abc",
    "Oslo",
    "x_1",
    "two words",
    "naïve",
    "日本語",
    "🙂",
    "a🙂b",
    'say "hi"',
    "a\\b",
]
TEXTS += ["line\nbreak", "\t\x00\x7f", "a/b", "12", "555-0199", "\u2028", "abcdefghij", "{[,:]}"]
INTEGERS = [0, 1, -1, 2, 3, 5, 7, 10, 12, 15, 18, 42, 99, 100, 101, -5, -100, 255, 1000, 86400, 2**53 + 1]
INTEGERS += [2**63 - 1, -(2**63)]
NUMBERS = [*INTEGERS[:18], 0.5, -0.25, 0.1, 0.999, 1.5, 2.75, 99.99, -273.15, 1 / 3, 0.00012, 123456.789]
ANYTHING = [None, True, False, 7, -0.5, "text", [], {}, [1, [2, "x"]], {"k": {"é": [None]}}]
NAMES = ["id", "name", "name_2", "n", "tags", "größe", "名前", 'a"b', "", "when", "a/b~c"]
HEX_ID = "123e4567-e89b-42d3-a456-426614174000"
FORMATS = {
    "date": ["2024-02-29", "2023-02-29", "1900-02-29", "2000-02-29", "1999-12-31", "2024-04-31", "2024-1-05"],
    "time": ["23:59:59Z", "08:30:00.125+05:30", "24:00:00Z", "12:00"],
    "date-time": [
        "2031-07-04T09:15:00Z",
        "2031-07-04T09:15:00.5-08:00",
        "2031-13-04T09:15:00Z",
        "2031-07-04",
    ],
    "duration": ["P3D", "PT1H30M", "P1Y2M3DT4H", "P2W", "3D"],
    "uuid": [HEX_ID, HEX_ID.upper(), HEX_ID[:-1]],
    "email": ["jo.doe+x@mail.example.org", "a@b.co", "nobody"],
    "hostname": ["example.org", "a-b.c", "-a.org"],
    "ipv4": ["192.0.2.255", "0.0.0.0", "192.0.2.256", "01.2.3.4"],
    "ipv6": ["::", "2001:db8::8a2e:370:7334", "1:2:3:4:5:6:7:8", "1::2::3"],
    "uri": ["https://example.org:80/a%20b?q=1#top", "urn:isbn:0451450523", "no scheme"],
}
LEAVES = [
    ({"type": "string"}, TEXTS),
    ({"type": "string", "minLength": 2, "maxLength": 3}, TEXTS),
    ({"type": "string", "maxLength": 12}, TEXTS),
    ({"type": "string", "pattern": r"^\d{3}-\d{4}$"}, ["555-0199", "555-019", "5550199"]),
    ({"type": "string", "pattern": "b", "maxLength": 5}, TEXTS),
    ({"type": "string", "pattern": "^(ab)+$", "minLength": 3, "maxLength": 5}, ["ab", "abab", "ababab"]),
    (
        {"type": "string", "pattern": r"^[^\s\d]\W?$|[🙂é]$", "maxLength": 4},
        ["a", "a!", "1", " ", "a🙂", "aa"],
    ),
    ({"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[a-c.]{1,6}$"}, ["a.b", ".a", "a..b", "abc."]),
    ({"type": "integer"}, INTEGERS),
    ({"type": "integer", "minimum": -5, "exclusiveMaximum": 100}, INTEGERS),
    ({"type": "integer", "exclusiveMinimum": 9.5, "multipleOf": 5}, INTEGERS),
    ({"type": "number"}, [*NUMBERS, 1e-07, 1.7976931348623157e300, -2.5e-300]),
    ({"type": "number", "minimum": 0, "maximum": 1}, NUMBERS),
    ({"type": "number", "exclusiveMinimum": 0}, [*NUMBERS, 1e-07, 3e25]),
    ({"type": "number", "exclusiveMinimum": -273.15, "exclusiveMaximum": 0.1}, NUMBERS),
    ({"type": "number", "minimum": 99.99, "maximum": 101}, NUMBERS),
    ({"type": "boolean"}, [True, False]),
    ({"type": ["string", "null"], "maxLength": 4}, [None, *TEXTS]),
    ({"enum": ["a", "ab", "日本語", "🙂", 'say "hi"', 1, 12, 0.5, None]}, [None, 0.5, 1, 12, 2, *TEXTS]),
    ({"enum": [[1, {"a": None}], {"x": 1, "y": [True]}]}, [[1, {"a": None}], {"y": [True], "x": 1}, [1], {}]),
    ({"const": "line\nbreak"}, ["line\nbreak", "line"]),
    ({"allOf": [{"type": "integer", "multipleOf": 2}, {"multipleOf": 3, "maximum": 50}]}, INTEGERS),
    ({"oneOf": [{"type": "integer", "maximum": 3}, {"type": "integer", "minimum": 10}]}, INTEGERS),
    (True, ANYTHING),
    *(({"type": "string", "format": name}, texts) for name, texts in FORMATS.items()),
]
UNIQUE_ITEMS = [
    ({"enum": ["a", "ab", "é", 1, 12]}, ["a", "ab", "é", 1, 12]),
    ({"type": "integer", "minimum": 8, "maximum": 11}, [8, 9, 10, 11]),
    ({"type": "string", "pattern": "^[a🙂]+$", "maxLength": 2}, ["a", "aa", "🙂", "a🙂", "🙂a"]),
]
TREE = {
    "type": "object",
    "properties": {
        "v": {"type": "integer", "minimum": 0, "maximum": 9},
        "kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}, "maxItems": 2},
    },
    "required": ["v"],
    "additionalProperties": False,
}
PATTERNS = {
    r"\d{4}-\d\d-\d\d": ["2024-01-31", "2024-1-31"],
    r"(yes|no|maybe)(, (yes|no))*\.": ["yes.", "maybe, no, yes.", "yes"],
    r"[A-Z][a-z]{1,8}( [A-Z][a-z]{1,8})?": ["Ada", "Ada Lovelace", "Ada ", "ada"],
    r" ?-?(0|[1-9]\d{0,3})(\.\d{1,2})?": [" 12", "-0.25", "012", "1."],
    r"[^\W\d]{2}\S\s\D.": ["ab! x🙂", "a1! xy"],
    r'"[^"\n]{0,6}"': ['"naïve"', '""', '"a"b"'],
    r"[é日🙂-🙏]{1,3}\u00e9|\x41+?b": ["日🙂é", "AAb", "é"],
    r"(?i)ok(?:ay)?[!-/]{,2}": ["OK", "oKaY!!", "okk"],
    r"^(?P<key>\w{1,4})=[\]\[{}]x{a}$|": ["k_1=]x{a}", "", "k="],
}


@dataclass
class Case:
    schema: object
    draw: Callable[[], object]


class Cases:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def document(self):
        case = self.random.choice([self.record, self.record, self.any])(2)
        if isinstance(case.schema, dict) and "Tree" in str(case.schema):
            case.schema = {**case.schema, "$defs": {"Tree": TREE}}
        return case

    def any(self, depth):
        makers = [self.record, self.mapping, self.array, self.unique, self.tuple, self.union, self.tagged]
        if depth == 0 or self.random.random() < 0.55:
            return self.among(*self.random.choice(LEAVES))
        return self.random.choice([*makers, self.merged, self.tree])(depth - 1)

    def among(self, schema, values):
        return Case(schema, lambda: self.random.choice(ANYTHING if self.rarely() else values))

    def rarely(self):
        return self.random.random() < 0.04

    def record(self, depth):
        fields = {name: self.any(depth) for name in self.random.sample(NAMES, self.random.randint(1, 3))}
        required = [name for name in fields if self.random.random() < 0.6]
        extra = self.random.choice([False, False, False, True, {"type": "boolean"}])
        schema = {"type": "object", "title": "Record", "required": required}
        schema["properties"] = {name: case.schema for name, case in fields.items()}
        if extra is not True:
            schema["additionalProperties"] = extra
        if extra or self.random.random() < 0.2:
            schema["maxProperties"] = max(len(required), self.random.randint(1, 4))

        def draw():
            names = [name for name in fields if self.random.random() < (0.95 if name in required else 0.5)]
            members = [(name, fields[name].draw()) for name in names]
            if self.random.random() < (0.4 if extra else 0.04):
                members.append((self.random.choice(["nam", "name_22", "idé"]), self.random.choice([True, 1])))
            return dict(self.random.sample(members, len(members)))

        return Case(schema, draw)

    def mapping(self, depth):
        value = self.any(depth)
        keys = self.random.choice(
            [
                {"propertyNames": {"pattern": "^[ab]{1,2}$"}, "additionalProperties": value.schema},
                {"propertyNames": {"enum": ["a", "ab", "x_1"]}, "additionalProperties": value.schema},
                {
                    "patternProperties": {"^[ab]$": value.schema, r"^x_\d$": True},
                    "additionalProperties": False,
                },
            ]
        )
        schema = {"type": "object", "minProperties": self.random.randint(0, 2), "maxProperties": 3, **keys}
        names = ["a", "b", "ab", "x_1"]
        return Case(schema, lambda: {name: value.draw() for name in self.random.sample(names, self.count())})

    def count(self):
        return self.random.choice([0, 1, 1, 2, 2, 3, 4])

    def array(self, depth):
        item = self.any(depth)
        schema = {"type": "array", "items": item.schema, "minItems": self.random.randint(0, 2), "maxItems": 3}
        return Case(schema, lambda: [item.draw() for _ in range(self.count())])

    def unique(self, _):
        item = self.among(*self.random.choice(UNIQUE_ITEMS))
        schema = {"type": "array", "items": item.schema, "uniqueItems": True, "minItems": self.count()}
        return Case(schema, lambda: [item.draw() for _ in range(self.count())])

    def tuple(self, depth):
        items = [self.any(depth), self.any(depth)]
        schema = {
            "type": "array",
            "prefixItems": [item.schema for item in items],
            "items": False,
            "minItems": 1,
        }
        return Case(schema, lambda: [item.draw() for item in [*items, items[0]][: self.count()]])

    def union(self, depth):
        branches = [self.any(depth), self.record(depth), self.record(depth)]
        return Case(
            {"anyOf": [case.schema for case in branches]}, lambda: self.random.choice(branches).draw()
        )

    def tagged(self, depth):
        """A discriminated union, whose tag may come after the value that depends on it."""
        values = {tag: self.any(depth) for tag in ["cat", "car", "dog"]}
        schema = {"type": "object", "required": ["value", "kind"], "maxProperties": 2}
        schema["oneOf"] = [
            {"properties": {"kind": {"const": tag}, "value": case.schema}} for tag, case in values.items()
        ]

        def draw():
            tag = self.random.choice(list(values))
            return {"value": values[tag].draw(), "kind": "cat" if self.rarely() else tag}

        return Case(schema, draw)

    def merged(self, depth):
        first, second = self.any(depth), self.any(depth)
        parts = [{"properties": {"p": first.schema}, "required": ["p"]}, {"properties": {"q": second.schema}}]
        schema = {"type": "object", "allOf": parts, "propertyNames": {"maxLength": 1}, "maxProperties": 2}
        return Case(schema, lambda: {"q": second.draw(), "pp" if self.rarely() else "p": first.draw()})

    def tree(self, depth):
        def draw(levels=depth + 2):
            kids = [draw(levels - 1) for _ in range(self.random.randint(0, 2) if levels else 0)]
            return {"kids": kids, "v": 10 if self.rarely() else 3}

        return Case({"$ref": "#/$defs/Tree"}, draw)
