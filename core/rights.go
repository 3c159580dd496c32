package core

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/xa"
)

// rights decides what one session's client may do. It is safe for concurrent use.
type rights struct {
	broker  *Broker
	session uint64
	info    *ClientInfo

	mu sync.Mutex
	// identity is the client's under identityRules; known is false once the user is gone.
	identity      auth.Identity
	identityRules *rules.Rules
	known         bool
}

func (rs *rights) allows(right auth.Right, d message.Destination) bool {
	if rs.info.Trusted {
		return true
	}
	if d.Kind == message.Exchange {
		return rs.broker.rules().Auth == nil || !slices.ContainsFunc(subjectsOf(right, d.Routing()), func(d message.Destination) bool { return !rs.allows(right, d) })
	}
	if d.Kind == message.Queue && rs.broker.countsAsTemporary(d) {
		d.Kind = message.TempQueue
	}
	rs.mu.Lock()
	r := rs.broker.rules()
	if rs.identityRules != r {
		rs.identity, rs.known = r.Auth.Refresh(rs.info.Identity)
		rs.identityRules = r
	}
	identity, known := rs.identity, rs.known
	rs.mu.Unlock()
	return known && r.Auth.Allows(identity, right, d)
}

// countsAsTemporary reports whether d is a queue whose name the broker has made up for one connection, or was one.
func (b *Broker) countsAsTemporary(d message.Destination) bool {
	if !queue.IsServerNamed(d.Name) {
		return false
	}
	owner, exists := b.registry.OwnerOf(d)
	return owner != 0 || !exists
}

func (rs *rights) check(right auth.Right, d message.Destination) error {
	if rs.allows(right, d) {
		return nil
	}
	if d.Kind == message.Exchange { // The refusal names the rule that is missing.
		return rs.checkRouting(right, d.Routing())
	}
	rs.broker.shared.Log.Warn().Str("user", rs.info.Identity.Name).Str("remote", rs.info.Remote).
		Stringer("right", right).Stringer("destination", d).Msg("access refused")
	return rs.lacks(right, d)
}

func (rs *rights) lacks(right auth.Right, d message.Destination) error {
	return refuse(ErrDenied, "user %q lacks the %s right on %s", rs.info.Identity.Name, right, d)
}

// checkRouting checks the right to publish by some keys, or to bind by one.
func (rs *rights) checkRouting(right auth.Right, to message.Routing) error {
	for _, d := range subjectsOf(right, to) {
		if err := rs.check(right, d); err != nil {
			return err
		}
	}
	return nil
}

// subjectsOf returns the destinations whose rules decide that. An exchange takes those
// for the topic of its name, but for the two whose keys name destinations.
func subjectsOf(right auth.Right, to message.Routing) (all []message.Destination) {
	if to.Exchange != "" && to.Exchange != message.TopicExchange {
		return []message.Destination{exchangeAsTopic(to.Exchange)}
	}
	for _, key := range to.Keys() {
		d := message.Destination{Kind: message.Topic, Name: key}
		if to.Exchange == "" {
			d = route.NamedByKey(key)
		} else if right == auth.Read {
			d.Name = coveringPattern(key)
		}
		all = append(all, d)
	}
	return all
}

func exchangeAsTopic(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

// coveringPattern returns the narrowest pattern of topics that matches all that a binding's key does.
func coveringPattern(key string) string {
	words := strings.Split(key, ".")
	if i := slices.Index(words, "#"); i >= 0 {
		words = append(words[:i], ">")
	}
	return strings.Join(words, ".")
}

// checkForwarding checks the right to have the broker publish to an exchange. If key is not given, it could be any.
func (rs *rights) checkForwarding(exchange string, key policy.Optional[string]) error {
	to := message.Routing{Exchange: exchange, Key: key.Value}
	if !key.Given {
		if to.Key = ">"; exchange == "" { // There a key may name a destination of any kind.
			to.CC = []string{"topic://>", "temp-queue://>", "temp-topic://>"}
		}
	}
	return rs.checkRouting(auth.Write, to)
}

// checkAny is for what any right allows. The refusal names the one that makes d.
func (rs *rights) checkAny(d message.Destination) error {
	if rs.allows(auth.Write, d) || rs.allows(auth.Read, d) {
		return nil
	}
	return rs.check(auth.Admin, d)
}

// authorize checks that the client may read from or write to d and, if that
// would make it, that it may do that too.
func (rs *rights) authorize(right auth.Right, d message.Destination) error {
	if right == auth.Write && rs.broker.rules().ServiceAt(d) == rules.Scheduler {
		return rs.check(auth.Admin, d)
	}
	if err := rs.check(right, d); err != nil || d.Kind == message.Exchange {
		return err
	}
	owner, exists := rs.broker.registry.OwnerOf(d)
	switch r := rs.broker.rules(); {
	case !exists && !route.IsMadeByUse(d):
		return route.ErrGone(d)
	case d.Kind.IsTemporary() && right == auth.Read && owner != rs.session:
		return refuse(ErrDenied, "only its owner may consume from the temporary destination %s", d)
	case exists || right == auth.Read && policy.IsPattern(d.Name):
		return nil
	case right == auth.Write && (r.OnlyForwards(d) || r.ServiceAt(d) != rules.NoService):
		return nil
	}
	return rs.authorizeMaking(d)
}

func (rs *rights) authorizeMaking(d message.Destination) error {
	if err := rs.check(auth.Admin, d); err != nil {
		return refuse(ErrDenied, "%s does not exist, and making it takes the admin right: %v", d, err)
	}
	return rs.broker.registry.CheckRoom()
}

// checkExchange lets anyone see the built-in exchanges, and the others with any right to them.
func (rs *rights) checkExchange(name string) error {
	if (&policy.Exchange{Name: name}).IsBuiltIn() {
		return nil
	}
	return rs.checkAny(exchangeAsTopic(name))
}

// mayChange says why the client may not make or change d. It logs nothing, since that may turn out not to be needed.
func (rs *rights) mayChange(d message.Destination) error {
	if rs.allows(auth.Admin, d) {
		return nil
	}
	return rs.lacks(auth.Admin, d)
}

func (rs *rights) checkBinding(b *policy.Binding) error {
	if b.Source == "" || b.ToExchange && b.Target == "" { // The registry refuses it, in better words.
		return nil
	}
	err := rs.checkRouting(auth.Read, message.Routing{Exchange: b.Source, Key: b.Key})
	if b.ToExchange {
		return cmp.Or(err, rs.checkForwarding(b.Target, policy.Optional[string]{}))
	}
	return cmp.Or(err, rs.check(auth.Write, message.Destination{Name: b.Target}))
}

// mayDecide gives nobody the branches that have no user, such as imported ones.
func (rs *rights) mayDecide(r *xa.Record) bool {
	return r.User != "" && r.User == rs.info.Identity.Name ||
		!slices.ContainsFunc(r.To, func(d message.Destination) bool { return !rs.allows(auth.Write, d) }) &&
			!slices.ContainsFunc(r.From, func(from xa.Source) bool { return !rs.allows(auth.Read, from.Destination) })
}

// checkReplyTo makes sure that replies have somewhere to go, where the client could send them itself.
func (rs *rights) checkReplyTo(replyTo message.Destination) error {
	if replyTo.IsZero() || rs.broker.rules().ServiceAt(replyTo) != rules.NoService {
		return refuse(ErrInvalid, "a request to the broker needs a reply-to")
	}
	if err := checkDestination(replyTo); err != nil {
		return err
	}
	return rs.authorize(auth.Write, replyTo)
}
