package amqpwire

import (
	"fmt"
	"testing"
)

// checkOneByOne is checker.check without skipSimple, and with no limit on values or compounds.
func checkOneByOne(v *Value, depth int, emptyLeft *uint64) error {
	if v.format < fmtList8 {
		return nil
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	var e elements
	if err := e.open(v); err != nil {
		return err
	}
	if e.takeNoBytes() {
		if e.left > *emptyLeft {
			return errTooManyEmpty
		}
		*emptyLeft, e.left = *emptyLeft-e.left, 0
	}
	for e.left > 0 {
		var element Value
		if err := e.next(&element); err != nil {
			return err
		}
		if err := checkOneByOne(&element, depth+1, emptyLeft); err != nil {
			return err
		}
	}
	if e.rest != "" {
		return errBadCount
	}
	return nil
}

// wantSameVerdict checks contents as those of a list, a map and an array of count elements.
func wantSameVerdict(t *testing.T, count byte, contents []byte) {
	data := string(append([]byte{count}, contents...))
	for _, format := range []byte{fmtList8, fmtMap8, fmtArray8} {
		v, emptyLeft := Value{format: format, data: data}, MaxEmptyElements+uint64(len(data))
		if got, want := v.Check(), checkOneByOne(&v, 1, &emptyLeft); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("a %s of %d in % x: got %v, want %v", v.Type(), count, contents, got, want)
		}
	}
}

func TestSkippingChangesNoVerdictOnAnyFormatCode(t *testing.T) {
	for format := range 256 {
		for _, fill := range []byte{0, 1, fmtNull, byte(format)} {
			for contents := []byte{byte(format)}; len(contents) < 36; contents = append(contents, fill) {
				for count := range byte(3) {
					wantSameVerdict(t, count, contents)
				}
			}
		}
	}
}

func FuzzSkippingChangesNoVerdict(f *testing.F) {
	for format := range byte(255) {
		if formatTypes[format] != TypeNull {
			element := append([]byte{format}, make([]byte, width(format))...)
			f.Add(byte(2), append(element, element...))
			f.Add(byte(1), append([]byte{fmtDescribed, fmtSmallUlong, 1}, element...))
		}
	}
	f.Fuzz(wantSameVerdict)
}
