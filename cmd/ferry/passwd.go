package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ferrymq/ferry/core/auth"
)

func newPasswdCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "passwd",
		Short: "Hash a password for the configuration",
		Long: `Print a bcrypt hash to use in place of a user's password, in YAML, in
activemq.xml or in a JAAS users file.

On a terminal it asks for the password twice. Otherwise it reads one line from
standard input.`,
		Example: "  ferry passwd\n  ferry passwd < secret.txt",
		Args: func(_ *cobra.Command, args []string) error {
			// cobra.NoArgs would repeat the argument, which is probably the password.
			if len(args) > 0 {
				return errors.New("passwd takes no argument, since other users can see those: type the password when asked, or pipe it in")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readNewPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := auth.HashPassword(password)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			return err
		},
	}
}

func readNewPassword(cmd *cobra.Command) (string, error) {
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return askPasswordTwice(file, cmd.ErrOrStderr())
	}
	const enoughToRefuse = 4096
	text := transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, enoughToRefuse))
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	password := strings.Trim(string(data), "\r\n")
	if strings.ContainsAny(password, "\r\n") {
		return "", errors.New("standard input has several lines, and a password is one")
	}
	return password, nil
}

// askPasswordTwice uses raw mode, in which Ctrl-C ends the read and so echo is always restored.
func askPasswordTwice(tty *os.File, prompts io.Writer) (string, error) {
	state, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return "", fmt.Errorf("turn off the terminal's echo: %w", err)
	}
	defer func() { _ = term.Restore(int(tty.Fd()), state) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{tty, prompts}, "")
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		if typed[i], err = terminal.ReadPassword(prompt); err != nil {
			return "", fmt.Errorf("no password was given: %w", err)
		}
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}
