CREATE TABLE parent (
    id serial PRIMARY KEY,
    code varchar(10) NOT NULL UNIQUE CHECK (code IN ('a', 'b') OR length(code) > 3),
    name text DEFAULT 'x',
    nick varchar DEFAULT 'y',
    born date DEFAULT CURRENT_DATE,
    "Mixed Case" char(2),
    UNIQUE NULLS NOT DISTINCT (name, nick)
);
CREATE TABLE child (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    parent_id int REFERENCES parent ON DELETE CASCADE,
    name text,
    nick varchar,
    price numeric(10, 2) DEFAULT 0 CHECK (price >= 0),
    qty int DEFAULT -1 CHECK (qty BETWEEN 1 AND 9 AND qty NOT IN (4, 5)),
    at timestamptz(3) DEFAULT now(),
    tags text[],
    doc jsonb DEFAULT '{}',
    ok boolean DEFAULT true,
    token uuid DEFAULT gen_random_uuid(),
    ratio float8 CHECK (ratio IS NULL OR NOT ratio > 1),
    UNIQUE (parent_id, price),
    CONSTRAINT named FOREIGN KEY (nick, name) REFERENCES parent (nick, name)
        MATCH FULL ON UPDATE SET NULL DEFERRABLE INITIALLY DEFERRED
);
CREATE INDEX child_at ON child (at DESC, qty) WHERE qty > 1;
CREATE UNIQUE INDEX ON parent (lower(code));
CREATE VIEW named AS SELECT id, code, name FROM parent;
CREATE SEQUENCE tickets INCREMENT 5 START 10;
COMMENT ON TABLE parent IS 'Those who came first';
COMMENT ON COLUMN parent.code IS 'Short';
