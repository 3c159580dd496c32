package auth

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func authority(t testing.TB, c Config) *Authority {
	t.Helper()
	a, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestLogin(t *testing.T) {
	users := []User{
		{Name: "ann", Password: "a:b", Groups: []string{"admins"}},
		{Name: "bob", Password: hashed(t, "secret", 4)},
		{Name: "billing", Subjects: []string{"CN=billing"}, Groups: []string{"apps"}},
	}
	var (
		closed   = authority(t, Config{Users: users})
		lenient  = authority(t, Config{Users: users, Anonymous: &Identity{Name: "guest", Groups: []string{"guests"}}})
		ann      = &Identity{Name: "ann", Groups: []string{"admins"}}
		billing  = &Identity{Name: "billing", Groups: []string{"apps"}}
		guest    = &Identity{Name: "guest", Groups: []string{"guests"}, Anonymous: true}
		known    = certificate(t, "2.5.4.3=billing")
		stranger = certificate(t, "2.5.4.3=ann")
	)
	for _, c := range []struct {
		name      string
		authority *Authority
		offer     Credentials
		want      *Identity
	}{
		{"plain password", closed, Credentials{User: "ann", Password: "a:b"}, ann},
		{"hashed password", closed, Credentials{User: "bob", Password: "secret"}, &Identity{Name: "bob"}},
		{"wrong plain password", closed, Credentials{User: "ann", Password: "a:"}, nil},
		{"wrong hashed password", closed, Credentials{User: "bob", Password: "Secret"}, nil},
		{"the hash is not the password", closed, Credentials{User: "bob", Password: users[1].Password}, nil},
		{"another user's password", closed, Credentials{User: "ann", Password: "secret"}, nil},
		{"unknown user with a known password", closed, Credentials{User: "eve", Password: "secret"}, nil},
		{"a certificate's user has no empty password", closed, Credentials{User: "billing"}, nil},
		{"no credentials", closed, Credentials{}, nil},
		{"certificate", closed, Credentials{Certificate: known}, billing},
		{"certificate with a default login", closed, Credentials{User: "guest", Password: "guest", Certificate: known}, billing},
		{"unknown certificate", closed, Credentials{Certificate: stranger}, nil},
		{"unknown certificate with a password", closed, Credentials{User: "ann", Password: "a:b", Certificate: stranger}, ann},
		{"anonymous by choice", lenient, Credentials{}, guest},
		{"a wrong password is not anonymous", lenient, Credentials{User: "ann", Password: "x"}, nil},
		{"a name alone is not anonymous", lenient, Credentials{User: "guest"}, nil},
		{"no authority", nil, Credentials{User: "ann", Password: "x"}, &Identity{Name: "ann", Anonymous: true}},
		{"no users", authority(t, Config{}), Credentials{User: "ann"}, &Identity{Name: "ann", Anonymous: true}},
		{"no users, and a login required", authority(t, Config{RequireLogin: true}), Credentials{User: "ann"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := c.authority.Login(c.offer)
			if c.want == nil && !errors.Is(err, ErrBadLogin) || c.want != nil && (err != nil || !reflect.DeepEqual(got, *c.want)) {
				t.Errorf("got %+v, %v; want %+v", got, err, c.want)
			}
		})
	}
}

func TestRefresh(t *testing.T) {
	member, claimed := Identity{Name: "ann", Groups: []string{"old"}}, Identity{Name: "ann", Anonymous: true}
	users := []User{{Name: "ann", Password: "x", Groups: []string{"new"}}}
	for _, c := range []struct {
		name   string
		config Config
		id     Identity
		want   *Identity
	}{
		{"groups follow the new users", Config{Users: users}, member, &Identity{Name: "ann", Groups: []string{"new"}}},
		{"a removed user is gone", Config{Users: users}, Identity{Name: "bob"}, nil},
		{"a name that was only claimed is not promoted", Config{Users: users}, claimed, nil},
		{"it becomes the anonymous user", Config{Users: users, Anonymous: &Identity{Name: "guest"}}, claimed, &Identity{Name: "guest", Anonymous: true}},
		{"without users nobody has groups", Config{}, member, &Identity{Name: "ann"}},
	} {
		got, ok := authority(t, c.config).Refresh(c.id)
		if ok != (c.want != nil) || ok && !reflect.DeepEqual(got, *c.want) {
			t.Errorf("%s: got %+v, %t", c.name, got, ok)
		}
	}
}

func TestBadConfigIsNamedWithoutItsPasswords(t *testing.T) {
	subject := func(s string) Config { return Config{Users: []User{{Name: "a", Subjects: []string{s}}}} }
	password := func(s string) Config { return Config{Users: []User{{Name: "a", Password: s}}} }
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Users: []User{{Password: "hunter2"}}}, "name is empty"},
		{Config{Users: []User{{Name: "a", Password: "hunter2"}, {Name: "a", Password: "hunter2"}}}, `user "a": the name is used twice`},
		{password(""), "needs a password or a certificate"},
		{password("$2a$10$hunter2"), "looks like a hash"},
		{password("$argon2id$v=19$hunter2"), "looks like a hash"},
		{password("$2a$31$hunter2" + strings.Repeat("a", 46)), "cost from 4 to 15"},
		{subject("billing"), "expected an attribute"},
		{subject("CM=billing"), `found "CM"`},
		{subject("CN=a,"), "expected an attribute"},
		{subject(`CN="a`), "not closed"},
		{subject("/a)|(b/"), "unexpected )"},
		{Config{Users: []User{{Name: "a", Subjects: []string{"CN=x"}}, {Name: "b", Subjects: []string{"cn = x"}}}}, `belongs to "a"`},
		{Config{Rules: []Rule{{}}}, "rule 1 names no destination"},
	} {
		if _, err := New(c.config); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
