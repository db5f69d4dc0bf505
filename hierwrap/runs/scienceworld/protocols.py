from hierwrap.envs.scienceworld.protocols import PROTOCOLS, Protocol, find_protocol

__all__ = ["PROTOCOLS", "Protocol", "find_protocol"]
