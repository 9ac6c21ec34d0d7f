"""The one definition of the controller's step: an encoder and a Q."""
