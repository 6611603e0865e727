#include "pg/spelling.h"

#include "mb/pg_wchar.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SPACES " \t\n\r\f\v"

#define NO_UNIT "a number in it has no unit"

static bool IsDigit(char character)
{
    return character >= '0' && character <= '9';
}

static const char *SkipNumber(const char *text)
{
    const char *digits = text + (*text == '+' || *text == '-');
    const char *end = digits + strspn(digits, DIGITS);

    if (*end == '.' && IsDigit(end[1]))
        end += 1 + strspn(end + 1, DIGITS);
    return end == digits ? text : end;
}

/* ISO 8601 reads "PT10" as hours, and "P10" as years. */
static const char *IsoDoubt(const char *text)
{
    while (*text != '\0') {
        const char *unit = SkipNumber(text + (*text == 'T'));

        if (*unit == '\0' || strchr("YMWDHS", *unit) == NULL)
            return NO_UNIT;
        text = unit + 1;
    }
    return NULL;
}

/* From the first colon. "1:30" is an hour and a half, but "1:30.5" a minute and a half. */
static const char *ClockDoubt(const char *colon)
{
    const char *end = SkipNumber(colon + 1);

    if (*end != ':')
        return "it could be hours and minutes, or minutes and seconds";
    end = SkipNumber(end + 1);
    end += strspn(end, SPACES);
    return *end == '\0' ? NULL : "something follows its hours, minutes and seconds";
}

/* PostgreSQL passes over punctuation, and makes up a unit for a number that has none. */
const char *DurationDoubt(const char *interval)
{
    const char *text = interval + strspn(interval, SPACES "@");

    if (*interval == 'P')
        return IsoDoubt(interval + 1);
    if (strcmp(text, "0") == 0)
        return NULL;
    while (*text != '\0' && strcmp(text, "ago") != 0) {
        const char *end = SkipNumber(text);
        const char *unit = end + strspn(end, SPACES);
        size_t length = strspn(unit, LETTERS);

        if (end == text)
            return "it has more than numbers and their units";
        if (*end == ':')
            return ClockDoubt(end);
        if (*end == ',' && IsDigit(end[1]))
            return "a comma in a number could mark decimals or thousands";
        if (length == 1 && *unit == 'M')
            return "\"M\" could be minutes or months";
        /* The SQL standard's days, as in "1 2:00:00", need no unit. */
        if (length == 0 && (unit == end || *SkipNumber(unit) != ':'))
            return NO_UNIT;
        text = unit + length;
        if (*text == '-')
            return "a hyphen in it could mark a range or a subtraction";
        text += strspn(text, SPACES ",");
    }
    return NULL;
}

static pg_wchar CharacterAt(const char *string)
{
    if (GetDatabaseEncoding() == PG_UTF8)
        return utf8_to_unicode((const unsigned char *)string);
    return IS_HIGHBIT_SET(*string) ? '?' : (pg_wchar)*string;
}

/* Unicode's spaces, and the marks of no width that come along with pasted text. */
static bool IsBlank(pg_wchar character)
{
    return character <= ' ' || (character >= 0x7F && character <= 0xA0) || character == 0x1680 ||
           (character >= 0x2000 && character <= 0x200F) || (character >= 0x2028 && character <= 0x202F) ||
           character == 0x205F || character == 0x2060 || character == 0x3000 || character == 0xFEFF;
}

const char *SkipBlanks(const char *string)
{
    while (*string != '\0' && IsBlank(CharacterAt(string)))
        string += pg_encoding_mblen(GetDatabaseEncoding(), string);
    return string;
}

const char *NameDoubt(const char *name)
{
    const char *next = name;

    while (*next != '\0') {
        pg_wchar character = CharacterAt(next);
        bool isFirst = next == name;

        next += pg_encoding_mblen(GetDatabaseEncoding(), next);
        if (IsBlank(character) && (isFirst || *next == '\0'))
            return psprintf("%s with %s", isFirst ? "begins" : "ends",
                            character == ' ' ? "a space" : psprintf("the blank character U+%04X", character));
        if (character < ' ' || character == 0x7F)
            return psprintf("has the control character U+%04X", character);
    }
    return NULL;
}
