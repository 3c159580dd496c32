package main

import (
	"fmt"

	"github.com/ferrymq/ferry/protocol/bridge"
)

// startBridges comes before the listeners, so that a bridge from a topic misses no message.
func (s *server) startBridges() error {
	for _, configured := range s.started.Bridges {
		options, err := bridgeOptions(configured)
		if err != nil {
			return fmt.Errorf("bridge %s: %w", configured.Name, err)
		}
		options.BrokerName = s.started.Name
		b, err := bridge.Start(s.broker, options, s.log)
		if err != nil {
			return err
		}
		s.bridges = append(s.bridges, b)
	}
	return nil
}

func (s *server) bridgeStatuses() []bridge.Status {
	statuses := make([]bridge.Status, len(s.bridges))
	for i, b := range s.bridges {
		statuses[i] = b.Status()
	}
	return statuses
}
