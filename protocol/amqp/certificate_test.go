package amqp

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
	"github.com/ferrymq/ferry/protocol/transport"
)

// selfSigned makes a certificate, and adds it to those that are trusted.
func selfSigned(t *testing.T, name string, trusted *x509.CertPool) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	trusted.AddCert(leaf)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func TestExternalIsOfferedOnlyToACertificateThatNamesAUser(t *testing.T) {
	trusted := x509.NewCertPool()
	server, billing, stranger := selfSigned(t, "broker", trusted), selfSigned(t, "billing", trusted), selfSigned(t, "stranger", trusted)
	scenario(t, func(s *setup) {
		withUsers(s)
		s.users.Users = append(s.users.Users, auth.User{Name: "billing", Subjects: []string{"CN=billing"}, Groups: []string{"staff"}})
		s.tls = &transport.TLS{ClientAuth: transport.NeedClientAuth, Keys: transport.KeySource{
			Load: func() (transport.Keys, error) { return transport.Keys{Certificate: server, ClientCAs: trusted}, nil }}}
	}, func(r *rig) {
		dial := func(certificate tls.Certificate) *peer {
			return r.speakOn(tls.Client(r.pipe(), &tls.Config{ServerName: "broker", RootCAs: trusted, Certificates: []tls.Certificate{certificate}}))
		}
		p := dial(billing)
		p.write((&wire.SASL{Code: wire.CodeSASLInit, Mechanism: "EXTERNAL"}).Append([]byte(wire.SASLHeader)))
		p.want("SASL", "sasl-mechanisms [EXTERNAL PLAIN ANONYMOUS]", "sasl-outcome 0")
		p.start(wire.Open{}).attach(senderTo(0, "secret"))
		dial(billing).start(wire.Open{}).attach(senderTo(0, "secret"))

		p = dial(stranger)
		p.write((&wire.SASL{Code: wire.CodeSASLInit, Mechanism: "PLAIN", Data: "\x00bob\x00hunter2"}).Append([]byte(wire.SASLHeader)))
		p.want("SASL", "sasl-mechanisms [PLAIN ANONYMOUS]", "sasl-outcome 0")
	})
}
