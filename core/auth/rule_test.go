package auth

import (
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/message"
)

func TestAllows(t *testing.T) {
	at, in := message.ParseAnyDestination, strings.Fields
	rules := []Rule{
		{Destination: at(">"), Admin: in("admins")},
		{Destination: at("app.>"), Read: in("readers"), Write: in("writers")},
		{Destination: at("app.*.audit"), Read: in("auditors writers")},
		{Destination: at("topic://news"), Read: in("*")},
	}
	var (
		plain     = authority(t, Config{Rules: rules})
		temporary = authority(t, Config{Rules: append(rules, Rule{Destination: at("temp-queue://"), Write: in("writers")})})
		noRules   = authority(t, Config{Users: []User{{Name: "a", Password: "b"}}})
	)
	for _, c := range []struct {
		name                      string
		authority                 *Authority
		groups, destination, want string
	}{
		{"no right implies another", plain, "admins", "app.x", "admin"},
		{"a pattern covers its own stem", plain, "readers", "app", "read"},
		{"groups add up", plain, "readers writers", "app.x", "read write"},
		{"rules add up", plain, "writers", "app.x.audit", "read write"},
		{"what no rule covers is denied", plain, "readers writers", "apples", ""},
		{"queues and topics are apart", plain, "readers admins", "topic://app.x", ""},
		{"everyone", plain, "", "topic://news", "read"},
		{"a group named * is no more than everyone", plain, "*", "app.x", ""},
		{"a wildcard within the right", plain, "readers", "app.*.>", "read"},
		{"a wildcard beyond it", plain, "readers", ">", ""},
		{"a wildcard in place of a fixed segment", plain, "readers", "*.x", ""},
		{"> is wider than *", plain, "auditors", "app.>.audit", ""},
		{"temporaries are open without a rule for them", plain, "", "temp-queue://1", "read write admin"},
		{"their rule is the only one that counts", temporary, "admins readers", "temp-queue://app.x", ""},
		{"it covers temporary topics too", temporary, "writers", "temp-topic://1", "write"},
		{"and nothing else", temporary, "writers", "other", ""},
		{"no rules", noRules, "", "topic://>", "read write admin"},
		{"no authority", nil, "", "x", "read write admin"},
	} {
		var got []string
		for _, right := range []Right{Read, Write, Admin} {
			if c.authority.Allows(Identity{Groups: in(c.groups)}, right, at(c.destination)) {
				got = append(got, right.String())
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: has %v, want [%s]", c.name, got, c.want)
		}
	}
}
