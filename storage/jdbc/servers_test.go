//go:build interop

package jdbc_test

import (
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/storetest/database"
)

func TestServers(t *testing.T) {
	for _, product := range []database.Product{database.PostgreSQL, database.MariaDB} {
		t.Run(string(product), func(t *testing.T) {
			t.Parallel()
			server := database.Start(t, product)
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				options := jdbc.Options{DSN: server.Create(t).URL()}
				return func() (storage.Store, error) { return jdbc.Open(t.Context(), storage.Options{}, options) }
			})
		})
	}
}
