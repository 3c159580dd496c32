package bridge

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// Direction says which way a bridge carries messages.
type Direction string

// The directions.
const (
	// Pull takes messages from the other broker into this one.
	Pull Direction = "pull"
	// Push takes them from this broker to the other.
	Push Direction = "push"
)

// The defaults of Options.
const (
	DefaultWindow   = 500
	DefaultMaxHops  = 8
	DefaultRetryMin = 500 * time.Millisecond
	DefaultRetryMax = 30 * time.Second
)

// maxWindow keeps a window within what STOMP brokers accept as a prefetch.
const maxWindow = 32767

// Options describes one bridge. A zero number or duration takes its default.
type Options struct {
	// Name is unique in the broker. It also names the durable subscription that
	// the bridge makes when its source is a topic.
	Name string
	// BrokerName is this broker's. With Name it makes the client id that the other broker sees.
	BrokerName string
	Direction  Direction
	// URL is amqp://, amqps://, stomp:// or stomps://, then host[:port]. It may
	// hold user:password@, which User and Password override.
	URL            string
	User, Password string
	// VirtualHost is STOMP's host header, or the hostname of AMQP's open frame.
	VirtualHost string
	// TLS is for amqps and stomps. Nil trusts the system's authorities.
	TLS *tls.Config
	// Remote is the address at the other broker, as that broker spells it.
	Remote string
	// Local is the queue or topic in this broker.
	Local message.Destination
	// Selector is applied by whichever broker is the source.
	Selector string
	// Window is the most messages that are on their way at once.
	Window int
	// MaxHops is the most bridges that one message may cross.
	MaxHops int
	// RetryMin is the first wait before reconnecting. It doubles up to RetryMax.
	RetryMin, RetryMax time.Duration
}

// Validate reports the first fault in o. Its error never holds the password.
func (o Options) Validate() error {
	end, err := o.endpoint()
	o = o.withDefaults()
	switch {
	case o.Name == "":
		return errors.New("a bridge needs a name")
	case o.Direction != Pull && o.Direction != Push:
		return fmt.Errorf("direction %q is neither pull nor push", o.Direction)
	case err != nil:
		return err
	case o.TLS != nil && end.tls == nil:
		return fmt.Errorf("TLS settings need a URL that starts with %ss://", end.protocol)
	case end.protocol == "stomp" && strings.ContainsAny(o.Name+o.BrokerName+o.VirtualHost+end.user+end.password, "\r\n\x00"):
		return errors.New("STOMP cannot log in with a line break in a name or a password")
	case o.Remote == "":
		return errors.New("a bridge needs a remote address")
	case o.Local.IsZero() || o.Local.Kind.IsTemporary():
		return errors.New("a bridge needs a local queue or topic")
	case o.Direction == Pull && policy.IsPattern(o.Local.Name):
		return fmt.Errorf("a bridge cannot pull into the pattern %s", o.Local)
	case o.Window < 1 || o.Window > maxWindow:
		return fmt.Errorf("window %d is not between 1 and %d", o.Window, maxWindow)
	case o.MaxHops < 1:
		return fmt.Errorf("a limit of %d hops lets no message cross", o.MaxHops)
	case o.RetryMin < 0 || o.RetryMax < o.RetryMin:
		return fmt.Errorf("the waits between retries cannot grow from %s to %s", o.RetryMin, o.RetryMax)
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.Window = cmp.Or(o.Window, DefaultWindow)
	o.MaxHops = cmp.Or(o.MaxHops, DefaultMaxHops)
	o.RetryMin = cmp.Or(o.RetryMin, min(DefaultRetryMin, cmp.Or(o.RetryMax, DefaultRetryMin)))
	o.RetryMax = cmp.Or(o.RetryMax, max(DefaultRetryMax, o.RetryMin))
	return o
}

// endpoint is where and as whom a bridge connects.
type endpoint struct {
	protocol       string // "amqp" or "stomp"
	address        string // host:port
	tls            *tls.Config
	user, password string
}

// String returns the URL without credentials.
func (e endpoint) String() string {
	if e.tls != nil {
		return e.protocol + "s://" + e.address
	}
	return e.protocol + "://" + e.address
}

func (o Options) endpoint() (endpoint, error) {
	u, err := url.Parse(o.URL)
	// The parser's error, and any part of a URL that was misread, may quote the password.
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return endpoint{}, errors.New("the URL is not of the form scheme://[user:password@]host[:port]")
	}
	port := map[string]string{"amqp": "5672", "amqps": "5671", "stomp": "61613", "stomps": "61614"}[u.Scheme]
	if port == "" {
		return endpoint{}, fmt.Errorf("the URL's scheme %q is not amqp, amqps, stomp or stomps", u.Scheme)
	}
	protocol, secure := strings.CutSuffix(u.Scheme, "s")
	password, _ := u.User.Password()
	end := endpoint{
		protocol: protocol,
		address:  net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)),
		user:     cmp.Or(o.User, u.User.Username()),
		password: cmp.Or(o.Password, password),
	}
	if secure {
		end.tls = cmp.Or(o.TLS, new(tls.Config)).Clone()
		end.tls.ServerName = cmp.Or(end.tls.ServerName, u.Hostname())
	}
	return end, nil
}
