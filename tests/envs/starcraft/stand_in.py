"""Takes the place of the StarCraft II process: it moves units and kills them, but has no combat."""

import numpy as np
from pysc2.lib import protocol
from s2clientprotocol import raw_pb2, sc2api_pb2

_MOVE = 16
_ATTACK = 23
_TANK = 1936


class StandIn:
    """PySC2's run config. Each ``start`` makes a process, which is its own controller."""

    data_dir = "nowhere"

    def __init__(self, passable, allies, enemies):
        self.passable = passable
        self.starts = {1: allies, 2: enemies}
        self.processes = []

    def map_data(self, path):
        return b""

    def start(self, **options):
        self.processes.append(Process(self))
        return self.processes[-1]


class Process:
    def __init__(self, game):
        self.game = game
        self.controller = self
        self.running = True
        self.units = {}
        self.orders = {}
        self.connected = True
        self.doomed = []
        """Owners who lose a unit in the next step."""

    def close(self):
        self.running = False

    def create_game(self, request):
        self.seed = request.random_seed

    def join_game(self, request):
        self._spawn()

    def game_info(self):
        info = sc2api_pb2.ResponseGameInfo()
        raw = info.start_raw
        (height, width) = self.game.passable.shape
        raw.map_size.x = raw.playable_area.p1.x = width
        raw.map_size.y = raw.playable_area.p1.y = height
        raw.pathing_grid.bits_per_pixel = 1
        raw.pathing_grid.data = np.packbits(self.game.passable).tobytes()
        raw.terrain_height.data = bytes(width * height)
        return info

    def observe(self):
        response = sc2api_pb2.ResponseObservation()
        response.observation.raw_data.units.extend(self.units.values())
        return response

    def actions(self, request):
        if not self.connected:
            raise protocol.ConnectionError("The game is gone.")
        commands = [action.action_raw.unit_command for action in request.actions]
        self.orders = {command.unit_tags[0]: command for command in commands}

    def debug(self, commands):
        for tag in commands[0].kill_unit.tag:
            self.units.pop(tag, None)

    def step(self, loops):
        for tag, order in self.orders.items():
            to = order.target_world_space_pos
            if order.ability_id == _MOVE and self._is_open(to):
                self.units[tag].pos.x = to.x
                self.units[tag].pos.y = to.y
        for order in self.orders.values():
            if order.ability_id == _ATTACK:
                self.units.pop(order.target_unit_tag, None)
        for owner in self.doomed:
            del self.units[next(tag for tag, unit in self.units.items() if unit.owner == owner)]
        self.orders = {}
        self.doomed = []
        if not self.units:  # SMAC's maps have a trigger that does this
            self._spawn()

    def _is_open(self, point):
        height, width = self.game.passable.shape
        inside = 0 <= point.x < width and 0 <= point.y < height
        return inside and self.game.passable[int(point.y), int(point.x)]

    def _spawn(self):
        for owner, places in self.game.starts.items():
            for x, y in places:
                tag = len(self.units) + 1
                unit = raw_pb2.Unit(tag=tag, owner=owner, unit_type=_TANK, health=9, health_max=9)
                unit.pos.x = x
                unit.pos.y = y
                self.units[tag] = unit
