//go:build interop

package jdbcjournal_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/storetest/database"
)

func TestServers(t *testing.T) {
	for _, product := range []database.Product{database.PostgreSQL, database.MariaDB} {
		t.Run(string(product), func(t *testing.T) {
			t.Parallel()
			server := database.Start(t, product)
			options, places := jdbcjournal.Options{Database: jdbc.Options{DSN: server.Create(t).URL()}, Journal: hurried}, 0
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				places++
				base, options := storage.Options{Dir: t.TempDir()}, options
				options.Database.TablePrefix = fmt.Sprintf("case%d_", places)
				return func() (storage.Store, error) { return jdbcjournal.Open(t.Context(), base, options) }
			})

			t.Run("checkpoints catch up after a crash of the database", func(t *testing.T) {
				s, random := open(t, t.TempDir(), options), rand.New(rand.NewPCG(1, 1))
				var model storetest.Model
				for _, event := range []func(testing.TB){server.Kill, server.Start} {
					for range 200 {
						must(t, storage.ApplyAndWait(s, model.RandomBatch(random)))
					}
					event(t)
				}
				must(t, model.Diff(s))
			})
		})
	}
}
