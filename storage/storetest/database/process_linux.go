package database

import "syscall"

// dieWithParent covers a test binary that times out, and so runs no cleanup.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
