package amqp

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
	"github.com/ferrymq/ferry/protocol/transport"
)

func withUsers(s *setup) {
	everyone, staff := []string{"*"}, []string{"staff"}
	s.users = &auth.Config{
		Users: []auth.User{{Name: "ann", Password: "s3cret", Groups: staff}, {Name: "bob", Password: "hunter2"}},
		Rules: []auth.Rule{
			{Destination: message.Destination{Name: "open.>"}, Read: everyone, Write: everyone, Admin: everyone},
			{Destination: message.Destination{Name: ">"}, Read: staff, Write: staff, Admin: staff},
			{Destination: message.Destination{Kind: message.Topic, Name: ">"}, Read: staff, Write: staff, Admin: staff},
			{Destination: message.Destination{Kind: message.TempQueue}, Read: staff, Write: staff, Admin: staff},
		},
	}
}

func (r *rig) dialSASL(mechanism, response string) *peer {
	p := r.dial()
	p.write([]byte(wire.SASLHeader))
	p.want("SASL", "sasl-mechanisms [PLAIN*]")
	p.write((&wire.SASL{Code: wire.CodeSASLInit, Mechanism: mechanism, Data: response}).Append(nil))
	return p
}

func TestSASL(t *testing.T) {
	scenario(t, withUsers, func(r *rig) {
		p := r.dialSASL("PLAIN", "\x00ann\x00s3cret")
		p.want("sasl-outcome 0")
		p.start(wire.Open{}).close()

		p = r.dialSASL("PLAIN", "")
		p.want("sasl-challenge")
		p.write((&wire.SASL{Code: wire.CodeSASLResponse, Data: "ann\x00ann\x00s3cret"}).Append(nil))
		p.want("sasl-outcome 0")
		p.write([]byte(wire.SASLHeader))
		p.want("AMQP", "hang-up")

		for _, bad := range [][2]string{{"PLAIN", "\x00ann\x00s3cret!"}, {"PLAIN", "\x00eve\x00s3cret"}, {"PLAIN", "s3cret"},
			{"ANONYMOUS", ""}, {"EXTERNAL", ""}, {"CRAM-MD5", "s3cret"}} {
			p := r.dialSASL(bad[0], bad[1])
			time.Sleep(9 * time.Second)
			p.want("sasl-outcome 1", "hang-up")
		}
		if log := r.log.String(); strings.Contains(log, "s3cret") {
			r.t.Errorf("a password is in the log:\n%s", log)
		}
	})
}

func TestSASLCannotBeSkippedWhenThereAreUsers(t *testing.T) {
	scenario(t, withUsers, func(r *rig) {
		p := r.dial()
		p.write(new(wire.Open).Append([]byte(wire.ProtocolHeader)))
		time.Sleep(9 * time.Second)
		p.want("SASL", "hang-up")

		p = r.dial()
		p.write(new(wire.Open).Append([]byte(wire.SASLHeader)))
		p.want("SASL", "sasl-mechanisms *", "sasl-outcome 1", "hang-up")
	})
}

func TestEveryWayToADestinationNeedsTheRight(t *testing.T) {
	scenario(t, withUsers, func(r *rig) {
		p := r.dialSASL("PLAIN", "\x00bob\x00hunter2")
		p.want("sasl-outcome 0")
		p.start(wire.Open{})
		for _, address := range []string{"secret", "queue://secret", "topic://secret", "open.a,secret", "open.a, topic://secret", "secret?x=1"} {
			p.wantRefusal(senderTo(0, address), "amqp:unauthorized-access: *")
			p.wantRefusal(receiverFrom(0, address), "amqp:unauthorized-access: *")
		}
		browser, dynamic, subscriber := receiverFrom(0, "secret"), receiverFrom(0, ""), durableFrom(0, "topic://secret", "s")
		browser.Source.DistributionMode, dynamic.Source.Dynamic = modeCopy, true
		for _, attach := range []*wire.Attach{browser, dynamic, subscriber, receiverFrom(0, ">")} {
			p.wantRefusal(attach, "amqp:unauthorized-access: *")
		}
		p.attach(senderTo(0, ""))
		p.send(0, with(wire.Properties{To: "open.a"}, "1"), with(wire.Properties{To: "secret"}, "2"), with(wire.Properties{To: "open.a,secret"}, "3"))
		p.want("accepted 0", "rejected 1 amqp:unauthorized-access: *", "rejected 2 amqp:unauthorized-access: *")
	})
}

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
