package document

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	sizeForm     = regexp.MustCompile(`^(\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:([kmgt])(?:i?b|i)?|b|bytes?)?$`)
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)([a-zµ]+)`)
)

// squeeze drops white space beside a unit. It is kept between digits, where it
// may be a mistake.
func squeeze(text string) string {
	var out strings.Builder
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	previous := ""
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if previous != "" && isDigit(previous[len(previous)-1]) && isDigit(word[0]) {
			out.WriteByte(' ')
		}
		out.WriteString(word)
		previous = word
	}
	return out.String()
}

// ParseSize reads a number of bytes. k, m, g and t are powers of 1024, with or
// without b or ib, in any case.
func ParseSize(text string) (int64, error) {
	parts := sizeForm.FindStringSubmatch(squeeze(text))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size; write a number and a unit, such as 512kb, 64 MB or 1.5g", text)
	}
	size, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), 64)
	if parts[2] != "" {
		size = math.Ldexp(size, 10*(1+strings.Index("kmgt", parts[2])))
	} else if size != math.Trunc(size) {
		return 0, fmt.Errorf("%q is a fraction of a byte; add a unit, such as mb", text)
	}
	if err != nil {
		return 0, fmt.Errorf("%q is too large a size", text)
	}
	// Java's Long.MAX_VALUE is a common way to say "no limit".
	const most = 1 << 60
	return int64(math.Ceil(min(size, most))), nil
}

// FormatSize writes a size in the largest unit that keeps it exact.
func FormatSize(bytes int64) string {
	for power := 4; power > 0; power-- {
		if unit := int64(1) << (10 * power); bytes > 0 && bytes%unit == 0 {
			return fmt.Sprintf("%d %ciB", bytes/unit, "KMGT"[power-1])
		}
	}
	return strconv.FormatInt(bytes, 10)
}

const day = 24 * time.Hour

func durationUnit(name string) time.Duration {
	switch name {
	case "us", "µs":
		return time.Microsecond
	case "ms", "msec", "millis", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// MaxDuration is the longest time that can be configured.
const MaxDuration = 100 * 365 * day

// ParseDuration reads times such as "500ms", "1h30m" and "7 days". Only 0 needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	rest := squeeze(text)
	if number, err := strconv.ParseUint(rest, 10, 64); err == nil {
		if number == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("%[1]s has no unit; write %[1]sms or %[1]ss", rest)
	}
	var total float64
	for {
		parts := durationPart.FindStringSubmatch(rest)
		if parts == nil || durationUnit(parts[2]) == 0 {
			return 0, fmt.Errorf("%q is not a duration; write a number and a unit, such as 500ms, 30s, 1h30m or 7 days", text)
		}
		number, err := strconv.ParseFloat(parts[1], 64)
		if total += number * float64(durationUnit(parts[2])); err != nil || total > float64(MaxDuration) {
			return 0, fmt.Errorf("%q is more than 100 years", text)
		}
		if rest = rest[len(parts[0]):]; rest == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

// FormatDuration writes a duration in the largest unit that keeps it exact.
func FormatDuration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	for _, name := range []string{"d", "h", "m", "s", "ms"} {
		if unit := durationUnit(name); d%unit == 0 {
			return strconv.FormatInt(int64(d/unit), 10) + name
		}
	}
	return d.String()
}

// ParseBool reads the words that Spring and YAML take for true and false.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// SplitList returns the items of a list that is written with commas.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
