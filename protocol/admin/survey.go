package admin

import "github.com/ferrymq/ferry/core"

// largePopulation is the number of connections and destinations from which a
// description of them all takes enough memory to be made for one request at a time.
const largePopulation = 1000

// survey is a call's place in the line of those that describe the whole broker.
type survey struct {
	turn chan struct{}
	held bool
}

// beginSurvey waits for the call's turn, which it keeps until it has been answered.
func (c *call) beginSurvey() error {
	if c.survey.held || c.broker.Population() < largePopulation {
		return nil
	}
	select {
	case c.survey.turn <- struct{}{}:
		c.survey.held = true
		return nil
	case <-c.r.Context().Done():
		return c.r.Context().Err()
	}
}

func (c *call) endSurvey() {
	if c.survey.held {
		<-c.survey.turn
	}
}

func (c *call) allDestinations() ([]core.DestinationStats, error) {
	if err := c.beginSurvey(); err != nil {
		return nil, err
	}
	return c.broker.Destinations(), nil
}
