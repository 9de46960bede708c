-- The same rows on every run: each value is a hash of the row's number and a salt.
CREATE FUNCTION draw(n bigint, salt int, size int) RETURNS int IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(n, salt) & 2147483647) % size;

CREATE FUNCTION skew(n bigint, salt int, size int) RETURNS int IMMUTABLE PARALLEL SAFE
RETURN floor(size * ((hashint8extended(n, salt) & 2147483647) / 2147483648::float8) ^ 3);

-- A made-up word for each number. Some have accents, so that a linguistic order is not that of their bytes.
CREATE FUNCTION syllable(n int) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN ('{ba,ka,lo,mi,nu,re,sa,ti,vo,zu,da,fe,gi,ho,ju,pe,qui,wa,xe,yo,an,el,ir,os,ul,é,ña,ör,cha,stra,bli,tro}'::text[])[1 + n % 32];

CREATE FUNCTION word(n int) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN syllable(n) || CASE WHEN n >= 32 THEN syllable(n / 32) ELSE '' END
                   || CASE WHEN n >= 1024 THEN syllable(n / 1024) ELSE '' END
                   || CASE WHEN n >= 32768 THEN syllable(n / 32768) ELSE '' END;
