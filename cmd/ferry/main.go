// Command ferry is a message broker for STOMP and AMQP 1.0 clients, and the
// tools to run it. It is the one place where ferry's packages are wired together.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to stop; a second one kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes one command line and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "ferry:", inertLines(err.Error(), ""))
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "ferry",
		Short:         "A message broker for STOMP and AMQP 1.0 clients",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})
	root.AddCommand(
		newBackupCommand(),
		newBenchCommand(),
		newCheckCommand(),
		newConvertCommand(),
		newImportCommand(),
		newPasswdCommand(),
		newRestoreCommand(),
		newServeCommand(),
		newStoreCommand(),
		newVersionCommand(),
	)
	root.AddCommand(operatorCommands()...)
	return root
}

// newStoreCommand is the parent of the commands that work on a stopped broker's store.
func newStoreCommand() *cobra.Command {
	store := &cobra.Command{
		Use:   "store",
		Short: "Work on the store of a stopped broker",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	store.AddCommand(newStoreCopyCommand(), newStoreRepairCommand(), newStoreSchemaCommand(), newStoreVerifyCommand())
	return store
}
