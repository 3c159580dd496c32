package config

import "github.com/ferrymq/ferry/config/internal/document"

// ParseSize reads a size as a configuration gives it, for a command's flags.
func ParseSize(text string) (bytes int64, err error) { return document.ParseSize(text) }
