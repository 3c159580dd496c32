package amqpwire

import (
	"strings"
	"testing"
)

const (
	headerSection      = "00 53 70 c0 06 03 41 50 07 52 64"
	hopSection         = "00 53 71 c1 01 00"
	annotationsSection = "00 53 72 c1 05 02 a3 01 'a' 41"
	propertiesSection  = "00 53 73 c0 08 03 53 09 40 a1 02 'to'"
	appSection         = "00 53 74 c1 06 02 a1 01 'n' 54 05"
	dataSection        = "00 53 75 a0 03 'one'"
	footerSection      = "00 53 78 c1 01 00"
	wholeMessage       = headerSection + hopSection + annotationsSection + propertiesSection + appSection +
		dataSection + dataSection + footerSection
)

func TestSectionsOfAWholeMessage(t *testing.T) {
	encoded := wire(wholeMessage)
	var s Sections
	if err := s.Parse(encoded); err != nil {
		t.Fatal(err)
	}
	if want := (Header{Durable: true, Priority: Some[uint8](7), TTL: 100}); s.Header != want {
		t.Errorf("header: got %+v", s.Header)
	}
	if want := (Properties{MessageID: Uint(TypeUlong, 9), To: "to"}); s.Properties != want {
		t.Errorf("properties: got %+v", s.Properties)
	}
	if got := s.MessageAnnotations.String() + s.ApplicationProperties.Get("n").String(); got != `{"a":true}5` {
		t.Errorf("maps: got %s", got)
	}
	if s.BodyCode != CodeData || s.BodySections != 2 || s.Body.Data() != "one" {
		t.Errorf("body: got %d of %s, the first %q", s.BodySections, s.BodyCode, s.Body.Data())
	}
	for _, c := range []struct {
		got  []byte
		want string
	}{
		{encoded[:s.KeptFrom], headerSection + hopSection},
		{encoded[s.BodyFrom:s.BodyTo], dataSection + dataSection},
		{s.Header.Append(nil), headerSection},
		{s.Properties.Append(nil), propertiesSection},
	} {
		if string(c.got) != string(wire(c.want)) {
			t.Errorf("got %x, want %s", c.got, c.want)
		}
	}
	if n := testing.AllocsPerRun(10, func() { _ = s.Parse(encoded) }); n > 0 {
		t.Errorf("Parse allocates %v times", n)
	}
}

func TestBadSectionsAreRefused(t *testing.T) {
	for spelling, want := range map[string]string{
		"a1 01 'x'":                               "byte 0 is not a message section",
		dataSection + "00 53 75 a0 09":            "section at byte 8: a value is cut short",
		dataSection + propertiesSection:           "properties section is repeated or out of order",
		headerSection + headerSection:             "header section is repeated",
		footerSection + headerSection:             "header section is repeated",
		footerSection + footerSection:             "footer section is repeated",
		dataSection + footerSection + dataSection: "data section is repeated",
		dataSection + "00 53 77 40":               "amqp-value section is repeated",
		"00 53 77 40 00 53 77 40":                 "amqp-value section is repeated",
		"00 53 75 a1 00":                          "data section holds a string, not a binary",
		"00 53 74 45":                             "application-properties section holds a list, not a map",
		"00 53 70 c0 03 01 a1 00":                 "durable of header: got a string, want a boolean",
		"00 53 77 f0 00000005 ffffffff 40":        "amqp-value section: arrays hold more than 4096",
	} {
		var s Sections
		if err := s.Parse(wire(spelling)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spelling, err, want)
		}
	}
}

func BenchmarkParseSections(b *testing.B) {
	encoded := wire(wholeMessage)
	var s Sections
	b.ReportAllocs()
	for b.Loop() {
		if err := s.Parse(encoded); err != nil {
			b.Fatal(err)
		}
	}
}
