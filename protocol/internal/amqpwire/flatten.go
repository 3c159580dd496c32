package amqpwire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"math"
	"math/big"
	"strconv"

	"github.com/google/uuid"
)

// FlattenBody returns the body of an encoded message as one run of bytes, for
// readers that know no AMQP. Data sections are joined, and a string or binary
// value is its own bytes. Any other value is JSON; sequence sections make one array.
func FlattenBody(payload []byte) (body []byte, isJSON bool, err error) {
	var s Sections
	if err := s.Parse(payload); err != nil {
		return nil, false, err
	}
	sections := values(payload[s.BodyFrom:s.BodyTo])
	switch t := s.Body.Type(); {
	case s.BodyCode == CodeSequence:
		w := newJSONWriter()
		w.array(func(yield func(Value) bool) {
			for section := range sections {
				section.Elements()(yield)
			}
		})
		return w.Bytes(), true, nil
	case t == TypeNull || t == TypeBinary || t == TypeString:
		body = make([]byte, 0, s.BodyTo-s.BodyFrom)
		for section := range sections {
			body = append(body, section.data...)
		}
		return body, false, nil
	default:
		w := newJSONWriter()
		w.value(s.Body)
		return w.Bytes(), true, nil
	}
}

// values yields each of a run of well-formed values.
func values(encoded []byte) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for v, rest, err := Cut(encoded); err == nil && yield(v); {
			v, rest, err = Cut(rest)
		}
	}
}

// String prints a value that has passed Check, without its descriptors. Binary
// is base64, a timestamp is epoch milliseconds, and a list, map or array is JSON.
func (v Value) String() string {
	switch v.Type() {
	case TypeNull:
		return "null"
	case TypeBool:
		b, _ := v.Bool()
		return strconv.FormatBool(b)
	case TypeUlong:
		return strconv.FormatUint(bigEndian(v.data), 10)
	case TypeFloat, TypeDouble:
		f, _ := v.Float()
		return strconv.FormatFloat(f, 'g', -1, 8*len(v.data))
	case TypeDecimal:
		text, _ := decimal(v.data)
		return text
	case TypeChar:
		return string(rune(bigEndian(v.data)))
	case TypeUUID:
		return uuid.UUID([]byte(v.data)).String()
	case TypeBinary:
		return base64.StdEncoding.EncodeToString([]byte(v.data))
	case TypeString, TypeSymbol:
		return v.data
	case TypeList, TypeMap, TypeArray:
		w := newJSONWriter()
		w.value(v)
		return w.String()
	default:
		n, _ := v.Int()
		return strconv.FormatInt(n, 10)
	}
}

// decimal prints an IEEE 754-2008 decimal of any width in the binary integer encoding (§1.6.13).
func decimal(data string) (text string, finite bool) {
	sign := ""
	if data[0]&0x80 != 0 {
		sign = "-"
	}
	switch data[0] & 0x7c {
	case 0x7c:
		return "NaN", false
	case 0x78:
		return sign + "Inf", false
	}
	exponentBits := uint(6 + len(data)/2)
	bias := [...]int64{4: 101, 8: 398, 16: 6176}[len(data)]
	coefficientBits := 8*uint(len(data)) - 1 - exponentBits
	large := data[0]&0x60 == 0x60 // the coefficient starts with an implied binary 100
	if large {
		coefficientBits -= 2
	}
	coefficient := new(big.Int).SetBytes([]byte(data))
	high := new(big.Int).Rsh(coefficient, coefficientBits)
	exponent := high.Int64()&(1<<exponentBits-1) - bias
	coefficient.Sub(coefficient, high.Lsh(high, coefficientBits))
	if large {
		coefficient.SetBit(coefficient, int(coefficientBits)+2, 1)
	}
	if exponent == 0 {
		return sign + coefficient.String(), true
	}
	return sign + coefficient.String() + "e" + strconv.FormatInt(exponent, 10), true
}

type jsonWriter struct {
	bytes.Buffer
	strings *json.Encoder
}

func newJSONWriter() *jsonWriter {
	w := new(jsonWriter)
	w.strings = json.NewEncoder(&w.Buffer)
	w.strings.SetEscapeHTML(false)
	return w
}

func (w *jsonWriter) value(v Value) {
	switch {
	case v.Type() == TypeMap:
		w.object(v)
	case v.Type() >= TypeList:
		w.array(v.Elements())
	case isJSONLiteral(v):
		w.WriteString(v.String())
	default:
		w.quote(v.String())
	}
}

func isJSONLiteral(v Value) bool {
	if f, ok := v.Float(); ok {
		return !math.IsNaN(f) && !math.IsInf(f, 0)
	}
	if v.Type() == TypeDecimal {
		_, finite := decimal(v.data)
		return finite
	}
	return v.Type() <= TypeLong || v.Type() == TypeTimestamp
}

func (w *jsonWriter) array(elements iter.Seq[Value]) {
	w.WriteByte('[')
	separator := ""
	for element := range elements {
		w.WriteString(separator)
		w.value(element)
		separator = ","
	}
	w.WriteByte(']')
}

func (w *jsonWriter) object(v Value) {
	w.WriteByte('{')
	separator := ""
	for key, value := range v.Entries() {
		if key.Type() >= TypeList { // as JSON within a string, each level of such keys would double the size
			key = Text(TypeBinary, view(key.Append(nil)))
		}
		w.WriteString(separator)
		w.quote(key.String())
		w.WriteByte(':')
		w.value(value)
		separator = ","
	}
	w.WriteByte('}')
}

func (w *jsonWriter) quote(s string) {
	_ = w.strings.Encode(s) // neither a string nor a Buffer can fail
	w.Truncate(w.Len() - len("\n"))
}
