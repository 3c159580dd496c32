package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strconv"
	"strings"
	"testing"
)

// certificate has a subject of these parts, in the order of the encoding. Each
// is OID=value, or several joined by |.
func certificate(t testing.TB, parts ...string) *x509.Certificate {
	t.Helper()
	var sequence pkix.RDNSequence
	for _, part := range parts {
		var set pkix.RelativeDistinguishedNameSET
		for attribute := range strings.SplitSeq(part, "|") {
			dotted, value, _ := strings.Cut(attribute, "=")
			var oid asn1.ObjectIdentifier
			for arc := range strings.SplitSeq(dotted, ".") {
				n, _ := strconv.Atoi(arc)
				oid = append(oid, n)
			}
			set = append(set, pkix.AttributeTypeAndValue{Type: oid, Value: value})
		}
		sequence = append(sequence, set)
	}
	raw, err := asn1.Marshal(sequence)
	if err != nil {
		t.Fatal(err)
	}
	return &x509.Certificate{RawSubject: raw}
}

func TestSubjects(t *testing.T) {
	const cn, o, c, email = "2.5.4.3=", "2.5.4.10=", "2.5.4.6=", "1.2.840.113549.1.9.1="
	for _, test := range []struct {
		name             string
		parts            []string
		accepted, others []string // the first accepted is keytool's spelling
	}{
		{
			"last part first", []string{c + "NO", o + "Example", cn + "billing"},
			[]string{"CN=billing, O=Example, C=NO", "CN=billing,O=Example,C=NO", " cn = billing ; o=Example , OID.2.5.4.6=NO ", "/CN=\\w+, O=Example, .*/"},
			[]string{"CN=billing", "CN=Billing, O=Example, C=NO", "C=NO, O=Example, CN=billing", "/CN=billing/", "/x|C=NO/"},
		},
		{
			"separators in a value", []string{o + `A, "B"`, cn + "blå "},
			[]string{`CN="blå ", O="A, \"B\""`, `CN=bl\C3\A5\ ,O=A\, \"B\"`},
			[]string{`CN=blå, O="A, \"B\""`},
		},
		{
			"a value that imitates two attributes", []string{cn + "billing, O=Example"},
			[]string{`CN="billing, O=Example"`},
			[]string{"CN=billing, O=Example", "/CN=\\w+, O=Example/"},
		},
		{
			"several attributes in a part, and rare ones", []string{"1.2.3.4=x", email + "a@b|" + cn + "a"},
			[]string{"CN=a + EMAILADDRESS=a@b, OID.1.2.3.4=x", "emailAddress=a@b+CN=a,1.2.3.4=x"},
			[]string{"CN=a, EMAILADDRESS=a@b, OID.1.2.3.4=x"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			cert := certificate(t, test.parts...)
			if got := Subject(cert); got != test.accepted[0] {
				t.Errorf("spelled %s", got)
			}
			for i, subject := range append(test.accepted, test.others...) {
				a := authority(t, Config{Users: []User{{Name: "u", Subjects: []string{subject}}}})
				if _, err := a.Login(Credentials{Certificate: cert}); (err == nil) != (i < len(test.accepted)) {
					t.Errorf("%s: %v", subject, err)
				}
			}
		})
	}
}

func TestPatternDoesNotAdmitAMissingCertificate(t *testing.T) {
	a := authority(t, Config{Users: []User{{Name: "u", Subjects: []string{"/.*/"}}}})
	for _, cert := range []*x509.Certificate{nil, certificate(t)} {
		if id, err := a.Login(Credentials{Certificate: cert}); err == nil {
			t.Errorf("logged in as %+v", id)
		}
	}
}

func FuzzRespell(f *testing.F) {
	for _, name := range []string{"CN=a, O=b", `cn="a, \"b\"" + e=c;1.2.3=\41\`, "CN=", `CN=\ `} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		once, err := respell(name)
		if err != nil {
			return
		}
		if twice, err := respell(once); err != nil || twice != once {
			t.Fatalf("%q became %q, %v", once, twice, err)
		}
	})
}
